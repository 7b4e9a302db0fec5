/** `shardfit/layers`: layers that tfjs lacks. This is a separate entry point because the main one loads no tfjs. */
import './register.ts';

export { MultiHeadAttention, type MultiHeadAttentionOptions } from './attention.ts';
export { Normalization, type NormalizationOptions } from './normalization.ts';
export { PositionEmbedding, type PositionEmbeddingOptions } from './position-embedding.ts';
