//! The benchmark's inputs, made from fixed seeds.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

pub const MIB: u64 = 1 << 20;

const OPTIONS: &str = "Namespace(arch='swin_base', batch_size=48, val_batch_size=48, epochs=200, amp=True)\n";

#[derive(Clone, Copy)]
pub enum Shape {
    /// Eight ranks log each step, with a memory column that grows.
    Lines,
    /// A coloured progress bar that redraws and never writes a newline.
    Bars,
    /// A server that survives a failure every few requests.
    Storm,
    /// No line ending of any kind.
    OneLine,
    /// As many lines as possible.
    Short,
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }
}

fn crash(tried: u64, function: &str) -> String {
    format!(
        "\nTraceback (most recent call last):\n  File \"/work/app/main.py\", line 132, in {function}\n    \
         logits = model(images)\n  File \"/venv/lib/python3.12/site-packages/torch/nn/modules/linear.py\", line 125, \
         in forward\n    return F.linear(input, self.weight, self.bias)\ntorch.OutOfMemoryError: CUDA out of memory. \
         Tried to allocate {tried}.00 MiB. GPU 0 has a total capacity of 79.15 GiB of which 63.50 MiB is free. \
         Including non-PyTorch memory, this process has 79.08 GiB memory in use. Of the allocated memory 77.64 GiB is \
         allocated by PyTorch, and 305.18 MiB is reserved by PyTorch but unallocated.\n"
    )
}

fn step(shape: Shape, number: u64, permille: u64, random: &mut Random) -> String {
    let (epoch, batch) = (number / 4000 + 1, number % 4000 + 1);
    match shape {
        Shape::Lines => (0..8)
            .map(|rank| {
                let (hour, minute, second) = (number / 3600 % 24, number / 60 % 60, number % 60);
                let (rate, time, loss) = (random.below(9000) + 1000, random.below(9999), random.below(9999));
                format!(
                    "[rank{rank}]: 06/02 {hour:02}:{minute:02}:{second:02} - mmengine - INFO - Epoch(train) \
                     [{epoch}][{batch:4}/4000]  lr: 1.{rate}e-04  time: 0.{time:04}  memory: {}  loss: 2.{loss:04}\n",
                    20_000 + 59 * permille
                )
            })
            .collect(),
        Shape::Bars => format!(
            "\rEpoch {epoch}: {:3}%|\x1b[36m{:<20}\x1b[0m| {batch}/4000 [08:15<22:03, 4.{:02}it/s, loss=1.{:03}]",
            batch / 40,
            "█".repeat(batch as usize / 200),
            random.below(100),
            random.below(1000)
        ),
        Shape::Storm => {
            let served = |n: u64| format!("INFO request {} served in {} ms\n", number * 18 + n, random.below(800));
            (0..18).map(served).collect::<String>() + &crash(2 * (100 + random.below(800)), "predict")
        }
        Shape::OneLine => (0..64).map(|_| format!("0.{:04}, ", random.below(9999))).collect(),
        Shape::Short => "step 1 loss 2.5 and some more to make fifty bytes\n".repeat(20),
    }
}

/// Writes about `size` bytes that end in a crash, and gives the number of failures in them.
pub fn write_log(out: impl Write, shape: Shape, size: u64) -> io::Result<u64> {
    let mut out = BufWriter::with_capacity(1 << 20, out);
    out.write_all(OPTIONS.as_bytes())?;
    let (mut random, mut written, mut steps) = (Random(7), 0, 0);
    while written < size {
        let text = step(shape, steps, written * 1000 / size, &mut random);
        out.write_all(text.as_bytes())?;
        (written, steps) = (written + text.len() as u64, steps + 1);
    }
    out.write_all(crash(392, "predict").as_bytes())?;
    out.flush()?;
    Ok(if matches!(shape, Shape::Storm) { steps + 1 } else { 1 })
}

/// Logs of 20 KB, of which every tenth ends in one of a few failures.
pub fn write_jobs(folder: &Path, count: u64) -> io::Result<()> {
    let mut random = Random(11);
    for job in 0..count {
        let mut log = OPTIONS.to_owned();
        for number in 0..19 {
            log += &step(Shape::Lines, number, 0, &mut random);
        }
        if job % 10 == 0 {
            log += &crash(2 * (100 + random.below(800)), ["train", "validate", "predict"][job as usize % 3]);
        }
        let day = folder.join(format!("day-{}", job / 500));
        fs::create_dir_all(&day)?;
        fs::write(day.join(format!("job-{job}.log")), log)?;
    }
    Ok(())
}

/// A script that leaks through a helper, beside packages of 100 modules that all import each other. Gives its log.
pub fn write_project(folder: &Path, packages: usize) -> io::Result<String> {
    for package in 0..packages {
        let place = folder.join(format!("part_{package}"));
        write_code(&place, 99)?;
        let offers: String =
            (0..99).map(|at| format!("from .script_{at} import helper_0 as tool_{at}\n")).collect();
        fs::write(place.join("__init__.py"), offers)?;
        for at in 0..99 {
            let path = place.join(format!("script_{at}.py"));
            let text = fs::read_to_string(&path)?;
            let (script, helpers) = text.split_at(text.find("\n\ndef helper_0").unwrap_or(text.len()));
            let (script, next, other) =
                (script.replace('\n', "\n    "), (package + 1) % packages, (at + 7) % 99);
            fs::write(
                path,
                format!("from part_{next} import tool_{at}, tool_{other}\ndef run():\n    {script}{helpers}"),
            )?;
        }
    }
    fs::write(folder.join("meter.py"), "seen = []\ndef note(value):\n    seen.append(value)\n")?;
    let script = "import torch, meter\nfrom part_0 import tool_0\nmodel = Net().cuda()\nfor images, y in train_loader:\n    \
                  criterion(model(images), y).backward()\n    meter.note(model(images.flip(3)))\n";
    fs::write(folder.join("main.py"), script)?;
    Ok(crash(392, "<module>")
        .replace("line 132", "line 5")
        .replace("logits = model(images)", "criterion(model(images), y).backward()"))
}

/// Copies of the fixtures' training scripts, each padded with helper functions to 300 lines.
pub fn write_code(folder: &Path, count: usize) -> io::Result<()> {
    let mut scripts = Vec::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/captured"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "py") {
            scripts.push(fs::read_to_string(path)?);
        }
    }
    scripts.sort();
    fs::create_dir_all(folder)?;
    for (number, script) in scripts.iter().cycle().take(count).enumerate() {
        let mut file = BufWriter::new(File::create(folder.join(format!("script_{number}.py")))?);
        file.write_all(script.as_bytes())?;
        for helper in 0..300usize.saturating_sub(script.lines().count()) / 8 {
            write!(
                file,
                "\n\ndef helper_{helper}(rows, scale={number}):\n    totals = {{}}\n    for name, value in rows:\n        \
                 if value > {helper}:\n            totals[name] = totals.get(name, 0) + value * scale\n    \
                 return sorted(totals.items())\n"
            )?;
        }
    }
    Ok(())
}
