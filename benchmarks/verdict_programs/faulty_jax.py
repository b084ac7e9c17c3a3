"""A JAX function that takes the root of a negative number in its last call."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def features(x: jax.Array, weight: jax.Array, shift: jax.Array) -> jax.Array:
    hidden = x @ weight
    roots = jnp.sqrt(hidden * hidden + shift)  # FAULT jax
    return jnp.tanh(roots @ weight).sum()


def main() -> None:
    random = np.random.default_rng(1)
    x, weight = (jnp.asarray(random.standard_normal((128, 128), np.float32)) for _ in range(2))
    for shift in (1.0, 1.0, 1.0, -0.5):
        print(features(x, weight, np.float32(shift)))


if __name__ == "__main__":
    main()
