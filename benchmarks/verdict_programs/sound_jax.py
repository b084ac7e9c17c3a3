"""A JAX training loop in fp16 with a loss scaler of its own, whose first steps overflow and are skipped."""

import jax
import jax.numpy as jnp
import numpy as np

Weights = list[jax.Array]


def scaled_loss(weights: Weights, x: jax.Array, scale: jax.Array) -> jax.Array:
    for weight in weights:
        x = jnp.tanh(x @ weight.astype(jnp.float16))
    return jnp.square(x.astype(jnp.float32)).mean() * scale


@jax.jit
def step(weights: Weights, x: jax.Array, scale: jax.Array) -> tuple[Weights, jax.Array]:
    gradients = jax.grad(scaled_loss)(weights, x, scale)
    is_finite = jnp.stack([jnp.isfinite(gradient).all() for gradient in gradients]).all()
    updated = [jnp.where(is_finite, w - 0.1 * g / scale, w) for w, g in zip(weights, gradients, strict=True)]
    return updated, jnp.where(is_finite, scale, scale / 16)


def main() -> None:
    random = np.random.default_rng(1)
    weights = [jnp.asarray(random.standard_normal((128, 128), np.float32) / 11) for _ in range(2)]
    x = jnp.asarray(random.standard_normal((128, 128)).astype(np.float16))
    scale = jnp.asarray(np.float32(2**34))
    for _ in range(8):
        weights, scale = step(weights, x, scale)
        print(scale)
    assert float(scale) < 2**34 and np.isfinite(np.asarray(weights[0])).all()


if __name__ == "__main__":
    main()
