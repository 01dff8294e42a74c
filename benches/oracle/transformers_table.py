"""Measure the peak of transformers drawn at random, with PyTorch's MemTracker on fake tensors.

Usage: python benches/oracle/transformers_table.py SEED ROWS > tests/oracle/NAME.tsv

It needs torch, transformers and peft, and no GPU. Where a CPU kernel keeps other tensors than CUDA's does,
`AsOnCuda` calls the one that CUDA would.
"""

import contextlib
import random
import sys
from collections.abc import Callable
from dataclasses import astuple, dataclass, fields
from typing import Any

import peft
import torch
import transformers
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed._tools.mem_tracker import MemTracker

DECODERS = ["llama", "qwen2", "qwen3", "gemma2", "gpt2", "gpt_neox"]
CLASSIC = ["gpt2", "gpt_neox", "bert"]


@dataclass
class Row:
    family: str
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    mlp: int
    vocabulary: int
    tied: bool
    work: str
    rank: int
    precision: str
    attention: str
    checkpointing: bool
    optimizer: str
    batch: int
    length: int


def draw(dice: random.Random) -> Row:
    family = dice.choice([*DECODERS, "llama", "bert"])
    hidden = dice.choice([512, 768, 1024, 2048, 3072, 4096])
    heads = hidden // dice.choice([64, 128])
    is_classic = family in CLASSIC
    work = dice.choice(["full", "full", "full", "lora", "lora", "infer"])
    return Row(
        family=family,
        hidden=hidden,
        layers=dice.randint(2, 6),
        heads=heads,
        kv_heads=heads if is_classic else heads // dice.choice([1, 2]),
        mlp=4 * hidden if is_classic else 128 * round(hidden * dice.uniform(2.6, 5.5) / 128),
        vocabulary=dice.choice([8000, 32000, 32000, 50304, 128256, 151936]),
        tied=family == "bert" or dice.random() < 0.5,
        work=work,
        rank=dice.choice([8, 16, 64]) if work == "lora" else 0,
        precision=dice.choice(["fp32", "bf16", "bf16"] + ["autocast"] * (work != "infer")),
        attention=dice.choice(["eager"] + ["masked", "fused"] * (family != "gemma2")),
        checkpointing=work != "infer" and dice.random() < 0.4,
        optimizer=dice.choice(["adam", "adam", "adam-fused", "sgd-momentum"]),
        batch=dice.choice([1, 2, 4, 8, 16]),
        length=dice.choice([128, 256, 512, 1024, 2048, 4096]),
    )


def dropout(x: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> torch.Tensor:
    return torch.native_dropout(x, p, True)[0] if training and p > 0 else x


def attend(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    *_: object,
    **__: object,
) -> Any:
    if torch.is_autocast_enabled("cpu"):
        q, k, v = q.bfloat16(), k.bfloat16(), v.bfloat16()
    if attn_mask is None:
        return torch.ops.aten._scaled_dot_product_flash_attention(q, k, v)[0]
    bias = torch.zeros_like(attn_mask, dtype=q.dtype).expand(*q.shape[:3], k.shape[2])
    return torch.ops.aten._scaled_dot_product_efficient_attention(q, k, v, bias, True)[0]


class AsOnCuda(contextlib.ExitStack):
    """Fused dropout and attention, and the operations that only CUDA's autocast runs in 32 bits."""

    def __init__(self) -> None:
        super().__init__()
        functional = torch.nn.functional
        self.replace(functional, "dropout", dropout)
        self.replace(functional, "scaled_dot_product_attention", attend)
        for owner, name in [(functional, "softmax"), (functional, "layer_norm"), (torch, "pow")]:
            self.replace(owner, name, self.widened(getattr(owner, name)))

    def replace(self, owner: object, name: str, function: object) -> None:
        self.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, function)

    @staticmethod
    def widened(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(x: torch.Tensor, *args: object, **kwargs: object) -> Any:
            return function(x.float() if torch.is_autocast_enabled("cpu") else x, *args, **kwargs)

        return call


def build(row: Row) -> Any:
    sizes: dict[str, object] = {
        "hidden_size": row.hidden,
        "num_hidden_layers": row.layers,
        "num_attention_heads": row.heads,
        "intermediate_size": row.mlp,
        "vocab_size": row.vocabulary,
        "max_position_embeddings": row.length,
        "tie_word_embeddings": row.tied,
        "use_cache": row.work == "infer",
    }
    if row.family not in CLASSIC:
        sizes |= {"num_key_value_heads": row.kv_heads, "head_dim": row.hidden // row.heads}
    maker: Any = transformers.AutoModelForCausalLM
    if row.family == "bert":
        maker = transformers.AutoModelForSequenceClassification
    model = maker.from_config(
        transformers.AutoConfig.for_model(row.family, **sizes),
        dtype=torch.bfloat16 if row.precision == "bf16" else torch.float32,
        attn_implementation="eager" if row.attention == "eager" else "sdpa",
    )
    if row.checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if row.work == "lora":
        model = peft.get_peft_model(model, peft.LoraConfig(r=row.rank, target_modules="all-linear"))
    return model.train(row.work != "infer")


def peak(row: Row) -> int:
    # With real tokens transformers looks at the mask, and leaves it out if nothing is padded.
    for name in ["_ignore_causal_mask_sdpa", "_ignore_bidirectional_mask_sdpa"]:
        setattr(transformers.masking_utils, name, lambda *_, **__: row.attention == "fused")
    with torch.device("meta"):
        model = build(row)
    with FakeTensorMode(allow_non_fake_inputs=True), AsOnCuda():
        fakes: dict[int, torch.Tensor] = {}
        for module in model.modules():
            for held in [module._parameters, module._buffers]:
                for name, meta in held.items():
                    if meta is not None:
                        fake = torch.empty(meta.shape, dtype=meta.dtype)
                        if held is module._parameters:
                            fake = torch.nn.Parameter(fake, meta.requires_grad)
                        held[name] = fakes.setdefault(id(meta), fake)
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        optimizer: torch.optim.Optimizer = torch.optim.SGD(trained, momentum=0.9, foreach=True)
        if row.optimizer != "sgd-momentum":
            is_fused = row.optimizer == "adam-fused"
            optimizer = torch.optim.AdamW(trained, foreach=not is_fused, fused=is_fused)
        tokens = torch.zeros(row.batch, row.length, dtype=torch.long)
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        tracker = MemTracker()
        # Its hooks on gradients fail for frozen weights, and only sort memory into kinds.
        tracker._track_module_params_and_buffers = lambda *_, **__: (0, 0)
        tracker.track_external(*fakes.values(), optimizer)
        with tracker:
            if row.work == "infer":
                with torch.no_grad():
                    model(**inputs, **({} if row.family == "bert" else {"logits_to_keep": 1}))
            for _ in range(2 * (row.work != "infer")):
                with torch.autocast("cpu", torch.bfloat16, enabled=row.precision == "autocast"):
                    loss = model(**inputs, labels=tokens[:, 0] if row.family == "bert" else tokens).loss
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                tracker.reset_mod_stats()
        return int(tracker.get_tracker_snapshot("peak")[torch.device("cpu")]["Total"])


def main() -> None:
    seed, count = map(int, sys.argv[1:])
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    versions = ", ".join(f"{it.__name__} {it.__version__}" for it in (torch, transformers, peft))
    print(f"# Simulated on fake tensors by benches/oracle/transformers_table.py {seed} {count}; {versions}")
    print(*(field.name for field in fields(Row)), "peak", sep="\t")
    dice = random.Random(seed)
    for _ in range(count):
        row = draw(dice)
        print(*(str(value).lower() for value in astuple(row)), peak(row), sep="\t", flush=True)


if __name__ == "__main__":
    main()
