"""A small network's training step in JAX."""

import jax
import jax.numpy as jnp


def block(x: jax.Array, up: jax.Array, down: jax.Array) -> jax.Array:
    normed = x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)
    mixed = jax.nn.softmax(normed @ normed.T) @ normed
    hidden = jax.nn.silu(mixed @ up)
    return x + hidden @ down


def loss(weights: list[jax.Array], x: jax.Array) -> jax.Array:
    for up, down in zip(weights[::2], weights[1::2], strict=True):
        x = block(x, up, down)
    return jnp.mean(x * x)


@jax.jit
def step(weights: list[jax.Array], x: jax.Array) -> list[jax.Array]:
    gradients = jax.grad(loss)(weights, x)
    return [weight - 1e-3 * gradient for weight, gradient in zip(weights, gradients, strict=True)]


def main() -> None:
    weights = [jnp.full((1024, 1024), 1e-3) for _ in range(6)]
    x = jnp.ones((1024, 1024))
    for _ in range(20):
        weights = jax.block_until_ready(step(weights, x))


if __name__ == "__main__":
    main()
