"""The recurrent layers and their batched matrix product, against PyTorch's own operations."""

import pytest
import torch

from thesis_lib.acquisition.recurrent.layers import RecurrentLayers, apply_affine_map


def test_lstm_cell_matches_pytorch():
    layers = RecurrentLayers(
        n_features=4, n_inputs=4, n_classes=2, steps=2, latent=3, cell="lstm", recurrence="semi"
    )
    generator = torch.Generator().manual_seed(0)
    initial_weights = layers.initialise_weights(generator, gate_bias=0)
    weights = {name: weight[None] for name, weight in initial_weights.items()}
    torch_cell = torch.nn.LSTMCell(input_size=4, hidden_size=3, bias=False)
    torch_gate_order = [0, 1, 3, 2]  # PyTorch has the candidate before the output gate
    for parameter, name in ((torch_cell.weight_ih, "V0"), (torch_cell.weight_hh, "U0")):
        parameter.data = weights[name][0].unflatten(0, (4, 3))[torch_gate_order].flatten(0, 1)

    state = layers.create_initial_state(weights)
    expected_hidden = weights["z0"][0].T.expand(5, 3)
    cell_state = torch.zeros(5, 3)
    for step, inputs in enumerate(torch.randn(2, 5, 4, generator=generator)):
        state = layers.aggregate_inputs(weights, step, state, torch.ones(1, 4, 5), inputs.T)
        expected_hidden, cell_state = torch_cell(inputs, (expected_hidden, cell_state))
    torch.testing.assert_close(state.hidden[0].T, expected_hidden)


@pytest.mark.parametrize(
    ("recurrence", "acquisition_count", "aggregation_count"),
    [("full", 1, 1), ("semi", 4, 1), ("none", 4, 4)],
)
def test_recurrence_sets_layer_counts(recurrence, acquisition_count, aggregation_count):
    layers = RecurrentLayers(
        n_features=3, n_inputs=3, n_classes=2, steps=4, latent=5, cell="gru", recurrence=recurrence
    )
    weights = layers.initialise_weights(torch.Generator(), gate_bias=0)
    counts = [sum(name.startswith(prefix) for name in weights) for prefix in "AUV"]
    assert counts == [acquisition_count, aggregation_count, aggregation_count]


@pytest.mark.parametrize(
    ("input_row_count", "bias_row_count"), [(1, 1), (1, 40), (4, 4), (40, 1), (40, 40)]
)
def test_affine_map_broadcasts_inputs_and_bias(input_row_count, bias_row_count):
    generator = torch.Generator().manual_seed(0)
    weight, inputs, bias = (
        torch.randn(2, 3, column_count, generator=generator)
        for column_count in (3, input_row_count, bias_row_count)
    )
    torch.testing.assert_close(apply_affine_map(weight, inputs, bias=bias), weight @ inputs + bias)
