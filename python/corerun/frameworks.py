"""A simulation as a differentiable function of PyTorch or JAX. Neither is imported until it is asked for."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .gradients import gradient
from .sweeps import sweep


class _Simulation:
    def __init__(
        self, tstop: float, refs: Iterable[Any], record: Iterable[Any], options: dict[str, Any]
    ) -> None:
        self._tstop, self._refs, self._record, self._options = tstop, list(refs), list(record), options

    def _vary(self, values: Sequence[Any]) -> list[tuple[Any, Any]]:
        if len(values) != len(self._refs):
            raise TypeError(
                f"the simulation takes an array for each of its {len(self._refs)} refs, not {len(values)}"
            )
        return list(zip(self._refs, values))

    def traces(self, *values: Any) -> NDArray[np.float64]:
        copies = sweep(self._tstop, self._vary(values), self._record, **self._options)
        return np.array([copy.traces for copy in copies])

    def shape(self, values: Sequence[Any]) -> tuple[int, ...]:
        """Of the traces. A sweep of no copies tells the number of samples."""
        none = self._vary([np.empty((0, *array.shape[1:])) for array in values])
        options: dict[str, Any] = {**self._options, "seeds": None}
        times = sweep(self._tstop, none, self._record, **options).times
        rows = sum(len(item.segments()) if hasattr(item, "sections") else 1 for item in self._record)
        return len(values[0]), rows, len(times)

    def gradients(self, by_traces: Any, *values: Any) -> list[NDArray[np.float64]]:
        def loss(_: object, copies: NDArray[np.int64]) -> tuple[Any, Any]:
            return np.zeros(len(copies)), np.asarray(by_traces)[copies]

        return gradient(self._tstop, self._vary(values), self._record, loss, **self._options)[1]


def torch_function(
    tstop: float, refs: Iterable[Any], record: Iterable[Any], **options: Any
) -> Callable[..., Any]:
    """A function from a tensor of values for each of `refs`, as in `vary`, to a tensor of copies by recorded
    refs by samples. The options are those of `sweep`."""
    torch, simulation = importlib.import_module("torch"), _Simulation(tstop, refs, record, options)

    def arrays(tensors: Sequence[Any]) -> list[Any]:
        return [tensor.detach().cpu().double().numpy() for tensor in tensors]

    def forward(context: Any, *values: Any) -> Any:
        context.save_for_backward(*values)
        return torch.from_numpy(simulation.traces(*arrays(values))).to(values[0])

    def backward(context: Any, by_traces: Any) -> tuple[Any, ...]:
        found = simulation.gradients(*arrays([by_traces, *context.saved_tensors]))
        return tuple(torch.from_numpy(array).to(like) for array, like in zip(found, context.saved_tensors))

    once = torch.autograd.function.once_differentiable
    methods = {"forward": staticmethod(forward), "backward": staticmethod(once(backward))}
    function: Any = type("Simulation", (torch.autograd.Function,), methods)
    return lambda *values: function.apply(*values)


def jax_function(
    tstop: float, refs: Iterable[Any], record: Iterable[Any], **options: Any
) -> Callable[..., Any]:
    """As torch_function, for JAX's arrays. It can be used under jit and grad."""
    jax, simulation = importlib.import_module("jax"), _Simulation(tstop, refs, record, options)

    def call(function: Callable[..., Any], results: list[Any], *arguments: Any) -> Any:
        def typed(*arrays: Any) -> list[Any]:
            return [array.astype(result.dtype) for array, result in zip(function(*arrays), results)]

        return jax.pure_callback(typed, results, *arguments, vmap_method="sequential")

    def traces(*values: Any) -> Any:
        result = jax.ShapeDtypeStruct(simulation.shape(values), values[0].dtype)
        return call(lambda *arrays: [simulation.traces(*arrays)], [result], *values)[0]

    def backward(values: Sequence[Any], by_traces: Any) -> tuple[Any, ...]:
        results = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in values]
        return tuple(call(simulation.gradients, results, by_traces, *values))

    function = jax.custom_vjp(traces)
    function.defvjp(lambda *values: (traces(*values), values), backward)
    return lambda *values: function(*(jax.numpy.asarray(array, float) for array in values))
