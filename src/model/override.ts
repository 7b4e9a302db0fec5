/** Runs `body` with some members of `target` replaced, and restores them even if it throws. */
export function withOverrides<T extends object, R>(target: T, members: Partial<T>, body: () => R): R {
  const saved = Object.keys(members).map((key) => [key, Object.getOwnPropertyDescriptor(target, key)] as const);
  Object.assign(target, members);
  try {
    return body();
  } finally {
    for (const [key, descriptor] of saved) {
      if (descriptor) Object.defineProperty(target, key, descriptor);
      else Reflect.deleteProperty(target, key);
    }
  }
}
