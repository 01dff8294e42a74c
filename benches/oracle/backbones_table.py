"""Measure what torchvision's and timm's image models keep, on meta tensors.

Usage: python benches/oracle/backbones_table.py > rules/tables/backbones.toml
"""

import weakref
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers_table import AsOnCuda

HEADING = """\
# What image models take, as benches/oracle/backbones_table.py measured it. Do not edit.
#
# A row has the millions of parameters and the width of the features, and then the bytes for each pixel of a
# 32-bit input: of what training keeps, of the peak of inference, and of the largest tensor.
"""
TORCHVISION = """alexnet vgg11 vgg13 vgg16 vgg19 vgg11_bn vgg13_bn vgg16_bn vgg19_bn resnet18 resnet34
    resnet50 resnet101 resnet152 resnext50_32x4d resnext101_32x8d wide_resnet50_2 wide_resnet101_2
    densenet121 densenet161 densenet169 densenet201 mobilenet_v2 mobilenet_v3_small mobilenet_v3_large
    shufflenet_v2_x1_0 squeezenet1_1 efficientnet_b0 efficientnet_b1 efficientnet_b2 efficientnet_b3
    efficientnet_b4 efficientnet_b5 efficientnet_b6 efficientnet_b7 efficientnet_v2_s efficientnet_v2_m
    efficientnet_v2_l convnext_tiny convnext_small convnext_base convnext_large swin_t swin_s swin_b
    vit_b_16 vit_b_32 vit_l_16"""
TIMM = """vit_tiny_patch16 vit_small_patch16 vit_base_patch16 vit_base_patch32 vit_large_patch16
    deit_tiny_patch16 deit_small_patch16 deit_base_patch16 swin_tiny_patch4_window7
    swin_small_patch4_window7 swin_base_patch4_window7 swin_large_patch4_window7 resnet50d seresnext50_32x4d
    convnextv2_tiny convnextv2_base regnety_032 inception_v3"""
SIDE, BATCH = 224, 2


class Meter(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.now = self.peak = self.largest = 0

    def __torch_dispatch__(self, op: Any, _types: object, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        given = {id(it.untyped_storage()) for it in tree_leaves(args) if isinstance(it, torch.Tensor)}
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and id(storage := tensor.untyped_storage()) not in given:
                self.take(storage.nbytes())
                weakref.finalize(storage, self.take, -storage.nbytes())
        return result

    def take(self, size: int) -> None:
        self.now += size
        self.peak, self.largest = max(self.peak, self.now), max(self.largest, size)


def row(name: str, model: torch.nn.Module) -> str:
    images, pixels = torch.empty(BATCH, 3, SIDE, SIDE), BATCH * SIDE * SIDE
    with AsOnCuda(), Meter() as training:
        _scores = model.train()(images)
        kept = training.now
    with AsOnCuda(), Meter() as inference, torch.no_grad():
        model.eval()(images)
    millions = sum(weight.numel() for weight in model.parameters()) / 1e6
    features = [weight for weight in model.parameters() if weight.dim() > 1][-1].shape[1]
    sizes = ", ".join(str(round(size / pixels)) for size in (kept, inference.peak, inference.largest))
    return f"{name} = [{millions:.1f}, {features}, {sizes}]"


def main() -> None:
    import timm
    import torchvision

    print(HEADING)
    for names, make in [(TORCHVISION, torchvision.models.get_model), (TIMM, timm.create_model)]:
        for name in names.split():
            model = make(name + "_224" * ("_patch" in name)).to("meta")
            with torch.device("meta"):
                print(row(name, model), flush=True)


if __name__ == "__main__":
    main()
