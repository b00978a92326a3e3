import pytest
import torch

from bearing_edge.training.step import TrainingStep


def step_on(device):
    weight = torch.ones(3, device=device, requires_grad=True)
    return TrainingStep([weight], lambda: weight.square().sum(), 0.0), weight


@pytest.mark.parametrize("saved_as", [False, True])
def test_resuming_keeps_this_devices_capturable_setting(saved_as):
    saved, _ = step_on("cpu")
    saved(0.1)
    state = saved.state()
    state["param_groups"][0]["capturable"] = saved_as
    resumed, _ = step_on("cpu")
    resumed._optimiser.param_groups[0]["capturable"] = not saved_as
    resumed.restore(state)
    assert resumed.state()["param_groups"][0]["capturable"] is not saved_as
    assert torch.equal(resumed.state()["state"][0]["exp_avg"], state["state"][0]["exp_avg"])


@pytest.mark.gpu
def test_a_checkpoint_from_the_cpu_resumes_in_a_cuda_graph():
    saved, _ = step_on("cpu")
    saved(0.1)
    resumed, weight = step_on("cuda")
    resumed.restore(saved.state())
    for _ in range(6):
        resumed(0.1)
    assert resumed.state()["state"][0]["step"] == 7
    assert (weight < 1).all()
