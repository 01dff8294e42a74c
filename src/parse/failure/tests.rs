use super::*;
use crate::size::{GIB, KIB};
use crate::text::Document;

fn failures(text: &str) -> Vec<Failure> {
    find(&Document::plain("log", text).lines).into_iter().map(|found| found.failure).collect()
}

#[test]
fn mentions_and_look_alikes_are_no_failures() {
    let texts = [
        "    except torch.cuda.OutOfMemoryError:",
        "    if \"CUDA out of memory\" in str(e):",
        "    if 'CUDA error: out of memory' in message:",
        "---> 12     raise RuntimeError(\"CUDA out of memory. Tried to allocate 2.00 GiB\")",
        "+    error = RuntimeError(\"CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 8.00 GiB total capacity)\")",
        "        \"CUDA out of memory.\",  # CUDA OOM",
        "        \"DefaultCPUAllocator: can't allocate memory\",",
        "            print('| WARNING: ran out of memory, skipping batch')",
        "    # retry on CUBLAS_STATUS_ALLOC_FAILED",
        "    raise MemoryError",
        "# on OOM we are skipping the batch",
        "continue  # OOM: skipping the batch",
        "MemoryError: \nResourceExhaustedError: \nOut of memory error on GPU 0.",
        "src/retry.py:41:    if \"CUDA error: out of memory\" in text:",
        "If you see RuntimeError: CUDA out of memory, lower the batch size.",
        "A large cache may cause CUDA error: out of memory.",
        "CUDA out of memory at the second epoch",
        "I get out of memory errors, and reducing the batch changes nothing",
        "On OOM, consider reducing max_num_seqs",
        "tests/test_cuda.py::test_out_of_memory PASSED",
        "Loading bigscience/bloom, oom_score_adj=0, retrying in 3 s",
        "    \"OOMKilled\": false,",
        "step 137 exit rate 0.137",
        "java.lang.OutOfMemoryError: Java heap space",
        "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory",
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 4,000 bytes (allocated so far: 9,000 bytes).",
        "Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.25GiB (rounded to 1342177280)",
        "failed to allocate 394.00M (413138944 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 6.40GiB",
        "torch.OutOfMemoryError: out of resource: shared memory, Required: 131072, Hardware limit: 101376.",
        "memory allocation failed with OOM on device 1 while trying to allocate 413138944 bytes (free: 48234496, total: 85097971712).",
        "CUDA error: out of memory\n  current device: 0, in function alloc at ggml-cuda.cu:376",
        "Assertion `srcIndex < srcSelectDimSize` failed.\nRuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED",
        "*** JOB 77 ON n1 CANCELLED AT 2026-03-04T10:11:12 DUE TO TIME LIMIT ***\nsrun: error: n1: task 0: Killed",
    ];
    let found: Vec<_> = texts.into_iter().filter(|text| !failures(text).is_empty()).collect();
    assert_eq!(found, [""; 0]);
}

#[test]
fn a_message_is_found_however_a_program_or_a_person_passes_it_on() {
    let texts = [
        "CUDA out of memory.",
        "**RuntimeError: CUDA out of memory.**",
        "Training failed: CUDA out of memory",
        "!!! Exception during processing !!! Allocation on device ",
        "torch.OutOfMemoryError: Allocation on device This error means you ran out of memory on your GPU.",
        "Trial 8 failed with RuntimeError('CUDA out of memory. Tried to allocate 16.00 MiB')",
        "raise self.exc_type(msg) RuntimeError: CUDA out of memory. Tried to allocate 16.00 MiB",
        "if I train I'm told CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 8.00 GiB total capacity;",
        "y = net(x)  # RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 8.00 GiB total capacity;",
        "Tried to allocate 20.00 MiB",
        "[Mon May  4 10:11:12 2026] Out of memory: Killed process 4121 (python3)",
        " 37%|###  | 370/1000 [02:11<03:43,  2.82it/s]Killed",
        "trainer-1 exited with code 137",
    ];
    let missed: Vec<_> = texts.into_iter().filter(|text| failures(text).len() != 1).collect();
    assert_eq!(missed, [""; 0]);
}

#[test]
fn signatures_capture_figures() {
    let extras = |failure: &Failure| {
        failure.extras.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>()
    };
    let free = "ValueError: Free memory on device cuda:1 (9.5/24.25 GiB) on startup is less than desired GPU memory utilization (0.9, 21.0 GiB).";
    let failure = &failures(free)[0];
    assert_eq!(
        (failure.device, failure.free, failure.capacity),
        (Some(1), Some(19 * GIB / 2), Some(97 * GIB / 4))
    );
    assert_eq!(extras(failure), ["server.utilization=0.9".to_owned(), format!("server.wanted={}", 21 * GIB)]);

    let kill = "Out of memory: Killed process 41 (python) total-vm:900kB, anon-rss:600kB, file-rss:20kB, shmem-rss:4kB";
    assert_eq!(extras(&failures(kill)[0]), [format!("host.used={}", 624 * KIB)]);

    let nccl = "NCCL WARN Cuda failure 'out of memory'\nNCCL WARN Failed to CUDA calloc 6291456 bytes";
    assert_eq!(failures(nccl).iter().map(|failure| failure.tried).collect::<Vec<_>>(), [Some(6_291_456)]);
}

#[test]
fn a_signature_survives_wrapping_quoting_and_wide_punctuation() {
    for (kind, message) in [
        ("cuda-error", "RuntimeError: CUDA error: out of memory"),
        ("shm-bus-error", "RuntimeError: DataLoader worker (pid 41) is killed by signal: Bus error."),
        ("vllm-no-cache-blocks", "ValueError: No available memory for the cache blocks."),
        ("bnb-dispatch", "ValueError: Some modules are dispatched on the CPU or the disk."),
    ] {
        let wide = message.replace(": ", "：").replace('(', "（").replace(')', "）").replace('.', "。");
        let quoted = ["> {}", "> > {}", "`{}`", "```{}```", "**{}**", "- {}", "I get \"{}\" at once"];
        let quoted = quoted.map(|form| form.replace("{}", message));
        let breaks =
            message.match_indices(' ').map(|(at, _)| format!("> {}\n>{}", &message[..at], &message[at..]));
        for text in breaks.chain(quoted).chain([wide]) {
            let kinds: Vec<_> = failures(&text).into_iter().map(|failure| failure.kind).collect();
            assert_eq!(kinds, [kind], "{text}");
        }
    }
}

#[test]
fn a_retyped_message_keeps_its_figures() {
    let message = "RuntimeError: CUDA out of memory. Tried to allocate 1.50 GiB (GPU 1; 8.00 GiB total capacity; \
                   6.25 GiB already allocated; 1.00 GiB free; 6.50 GiB reserved in total by PyTorch)";
    let figures = |text: &str| {
        let [it] = &failures(text)[..] else { panic!("one failure in {text}") };
        (it.device, [it.tried, it.capacity, it.allocated, it.free, it.reserved])
    };
    for (right, typed) in [
        ("memory", "memery"),
        ("to allocate", "to alocate"),
        ("to allocate", "to allocat"),
        ("Tried", "Try"),
        ("Tried", "Tired"),
        ("capacity", "capacityy"),
        ("already", "alredy"),
        (".", "。"),
        ("; ", "；"),
        ("1", "１"),
    ] {
        assert_eq!(figures(&message.replace(right, typed)), figures(message), "{typed}");
    }
}

#[test]
fn the_backend_is_the_one_that_the_message_names() {
    for text in [
        "XPU out of memory with batch=32. Reducing to batch=16 and retrying (1/3).",
        "RuntimeError: Current platform can NOT allocate memory block with size larger than 4GB! Tried to allocate \
         5.00 GiB (GPU  0; 15.11 GiB total capacity; 2.00 GiB already allocated; 2.10 GiB reserved in total by PyTorch)",
    ] {
        assert_eq!(failures(text)[0].backend, crate::report::Backend::Xpu, "{text}");
    }
}
