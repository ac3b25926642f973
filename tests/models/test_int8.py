import copy

import pytest
import torch

from idpr.models import int8
from idpr.models.int8_files import Int8Files
from idpr.models.kernels import FbgemmKernel, OneDnnKernel

pytestmark = pytest.mark.skipif(not int8.available(), reason="needs an x86 CPU with AVX2")


@pytest.mark.parametrize("width", [256, 576, 97, 2047, 2048, 11008])
def test_both_kernels_agree_and_stay_close_despite_outliers(width):
    torch.manual_seed(0)
    layers, values = torch.nn.Sequential(torch.nn.Linear(width, 64)), torch.randn(1, 5, width)
    values[..., 3] *= 200
    results = []
    with torch.inference_mode():
        exact = layers(values)
        for kernel in (FbgemmKernel, OneDnnKernel):
            int8.quantise(quantised := copy.deepcopy(layers), kernel)
            results.append(quantised(values))
            assert torch.equal(quantised(values[:, 2:3]), results[-1][:, 2:3])
    assert (results[0] - exact).norm() / exact.norm() < 0.02
    torch.testing.assert_close(*results)


def stack(seed):
    torch.manual_seed(seed)
    return torch.nn.Sequential(*(torch.nn.Linear(96, 96, bias=False) for _ in range(3)))


def run(layers, kernel, files=None):
    int8.quantise(layers, kernel, files)
    with torch.inference_mode():
        return layers(torch.arange(192.0).view(2, 96))


@pytest.mark.parametrize("kernel", [FbgemmKernel, OneDnnKernel])
def test_a_second_start_takes_its_weights_from_disk(kernel, tmp_path):
    first = run(stack(0), kernel, Int8Files(tmp_path))
    assert torch.equal(first, run(stack(0), kernel))
    assert torch.equal(first, run(stack(1), kernel, Int8Files(tmp_path)))


def test_one_kernel_does_not_read_the_files_of_another(tmp_path):
    run(stack(1), OneDnnKernel, Int8Files(tmp_path))
    result = run(stack(0), FbgemmKernel, Int8Files(tmp_path))
    assert torch.equal(result, run(stack(0), FbgemmKernel))


def test_a_damaged_file_is_made_again(tmp_path):
    first = run(stack(0), None, Int8Files(tmp_path))
    path = min(tmp_path.iterdir())
    whole = path.read_bytes()
    path.write_bytes(whole[:-9])
    assert torch.equal(first, run(stack(0), None, Int8Files(tmp_path)))
    assert path.read_bytes() == whole


def test_a_cache_that_cannot_be_written_does_not_stop_a_start(tmp_path, caplog):
    (tmp_path / "file").touch()
    result = run(stack(0), None, Int8Files(tmp_path / "file" / "cache"))
    assert torch.equal(result, run(stack(0), None))
    assert "cannot be written" in caplog.text


def test_only_a_hub_model_is_kept(tmp_path):
    assert Int8Files.of(tmp_path / "tuned") is None
    assert Int8Files.of(tmp_path / "models--org--model" / "snapshots" / "0a1b") is not None
