"""JAX training loops in fp16 with a loss scaler of their own, whose first steps overflow and are skipped.

Usage: jax_scalers.py select|blend|branch|host, for how a step is skipped, or unscaled for one that skips none.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

Weights = list[jax.Array]


def scaled_loss(weights: Weights, x: jax.Array, scale: jax.Array) -> jax.Array:
    for weight in weights:
        x = jnp.tanh(x @ weight.astype(jnp.float16))  # FAULT jax_unscaled
    return jnp.square(x.astype(jnp.float32)).mean() * scale


@jax.jit
def gradients_of(weights: Weights, x: jax.Array, scale: jax.Array) -> tuple[Weights, jax.Array]:
    gradients = [gradient / scale for gradient in jax.grad(scaled_loss)(weights, x, scale)]
    return gradients, jnp.stack([jnp.isfinite(gradient).all() for gradient in gradients]).all()


@jax.jit
def updated(weights: Weights, gradients: Weights) -> Weights:
    return [w - 0.1 * g for w, g in zip(weights, gradients, strict=True)]


@jax.jit
def select(weights: Weights, x: jax.Array, scale: jax.Array) -> tuple[Weights, jax.Array]:
    gradients, is_finite = gradients_of(weights, x, scale)
    pairs = zip(updated(weights, gradients), weights, strict=True)
    return [jnp.where(is_finite, new, old) for new, old in pairs], is_finite


@jax.jit
def blend(weights: Weights, x: jax.Array, scale: jax.Array) -> tuple[Weights, jax.Array]:
    gradients, is_finite = gradients_of(weights, x, scale)
    return updated(weights, [jnp.where(is_finite, gradient, 0) for gradient in gradients]), is_finite


@jax.jit
def branch(weights: Weights, x: jax.Array, scale: jax.Array) -> tuple[Weights, jax.Array]:
    gradients, is_finite = gradients_of(weights, x, scale)
    return jax.lax.cond(is_finite, updated, lambda old, _: old, weights, gradients), is_finite


def host(weights: Weights, x: jax.Array, scale: jax.Array) -> tuple[Weights, jax.Array]:
    gradients, is_finite = gradients_of(weights, x, scale)
    return updated(weights, gradients) if is_finite else weights, is_finite


def unscaled(weights: Weights, x: jax.Array, scale: jax.Array) -> tuple[Weights, jax.Array]:
    """The faulty one: it notes the overflow, and updates the weights all the same."""
    gradients, is_finite = gradients_of(weights, x, scale)
    return updated(weights, gradients), is_finite


def main() -> None:
    step = globals()[sys.argv[1]]
    random = np.random.default_rng(1)
    weights = [jnp.asarray(random.standard_normal((128, 128), np.float32) / 11) for _ in range(2)]
    x = jnp.asarray(random.standard_normal((128, 128)).astype(np.float16))
    scale = 2.0**34
    for _ in range(8):
        weights, is_finite = step(weights, x, jnp.asarray(np.float32(scale)))
        scale /= 1 if is_finite else 16
        print(scale)
    assert scale < 2**34 and (step is unscaled or np.isfinite(np.asarray(weights[0])).all())


if __name__ == "__main__":
    main()
