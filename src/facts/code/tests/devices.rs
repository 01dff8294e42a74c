//! Ranks, replicas and checkpoints.

use super::*;

#[test]
fn a_process_group_needs_several_ranks_and_its_patch_brings_its_imports() {
    let start = "import torch.distributed as dist\n";
    let harmless =
        ["dist.init_process_group('nccl', rank=0, world_size=1)", "dist.init_process_group('gloo')"];
    expect(
        "code.no_set_device",
        start,
        &["dist.init_process_group('nccl', rank=rank, world_size=n)"],
        &harmless,
    );
    for (code, patch) in [
        (
            "dist.init_process_group('nccl', rank=rank)",
            "torch.cuda.set_device(rank % torch.cuda.device_count())",
        ),
        (
            "import os\ndist.init_process_group('nccl')",
            "torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"]))",
        ),
        ("dist.init_process_group('nccl')", "import os"),
    ] {
        let changed = shown(&file(&format!("{start}{code}\n")), "code.no_set_device").1;
        assert_eq!(changed.lines().next().unwrap_or_default(), patch);
    }
}

#[test]
fn a_whole_model_is_loaded_once() {
    let whole =
        ["net = torch.load(path)\nnet.eval()", "net = torch.load(path)['model']\nprint(net(x.cuda()))"];
    let copied = [
        "model.load_state_dict(torch.load(path))",
        "old = torch.load(path)\nold.eval()\nmodel.load_state_dict(old.state_dict())",
    ];
    expect("code.load_without_map_location", "", &copied, &whole);
    // Whatever else a file holds may be needed on the GPU.
    assert_eq!(shown(&file("table = torch.load(path)\n"), "code.load_without_map_location").1, "");
}

#[test]
fn devices_and_checkpoints() {
    let parallel = format!("model = nn.DataParallel(model)\n{STEP}");
    expect("code.loss_on_gathered", "", &[&parallel], &[STEP]);
    expect(
        "code.partly_parallel",
        "head = nn.DataParallel(Net())\nfor x in loader:\n",
        &["    head(model(x)).backward()"],
        &["    head(x).backward()"],
    );
    expect(
        "code.no_set_device",
        "dist.init_process_group('nccl')\n",
        &[""],
        &["torch.cuda.set_device(rank)", "model.to(f'cuda:{rank}')"],
    );
    let resumes = |load: &str, after: &str| {
        format!("state = torch.load({load})\nmodel.load_state_dict(state['model'])\n{after}{STEP}")
    };
    expect(
        "code.checkpoint_kept_on_gpu",
        "",
        &[&resumes("path", "")],
        &[&resumes("path", "del state\n"), &resumes("path, map_location='cpu'", "")],
    );
    let attempt = "try:\n    step(batch)\nexcept torch.cuda.OutOfMemoryError:\n";
    expect("code.retries_in_except", attempt, &["    step(batch[:4])"], &["    failed = True"]);
}

#[test]
fn a_helper_module_leaves_the_device_to_its_callers() {
    let start = "def join(rank):\n    dist.init_process_group('nccl', rank=rank)\n";
    let programs = ["join(rank)", "if __name__ == '__main__':\n    launch(join)"];
    expect("code.no_set_device", start, &programs, &[""]);
}

#[test]
fn whoever_pastes_a_gloo_group_has_it_on_a_gpu() {
    let post = "Here is my code:\n```\ndef run(rank):\n    dist.init_process_group('gloo', rank=rank, world_size=4)\n    \
                net = Net().cuda()\n```\n";
    assert!(pasted(post).holds("code.no_set_device"));
}
