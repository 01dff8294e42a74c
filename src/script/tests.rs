use super::*;
use crate::site::Text;

/// Each launch as its program and arguments, with `?` for what is unknown and `~` behind a guess.
fn read(script: &str) -> Vec<String> {
    let open = |name: &str, _: &Text| {
        let inner = "GPUS=$2\ntorchrun --nproc_per_node=$GPUS $(dirname \"$0\")/train.py $1 ${@:3}";
        (name == "tools/dist.sh").then(|| Text::new(name.into(), inner.to_owned()))
    };
    let found =
        launches(&Text::new("run.sh".into(), script.to_owned()), &Caller { is_known: false, open: &open });
    let show = |word: &Word| {
        word.text.clone() + if word.site().is_some_and(|site| site.is_guess) { "~" } else { "" }
    };
    let line = |launch: &Launch| {
        let Program::Python(program) = &launch.program else { return format!("{:?}", launch.program) };
        let words = launch
            .launcher
            .iter()
            .map(show)
            .chain([program.clone()])
            .chain(launch.arguments.iter().map(show));
        words.collect::<Vec<_>>().join(" ").replace('\0', "?")
    };
    found.map_or(vec!["refused".to_owned()], |found| found.iter().map(line).collect())
}

#[test]
fn words_are_those_that_the_shell_would_pass() {
    for (script, expected) in [
        ("python t.py \\\n  --a 1 \\  \n  --b 2 # --c 3", "t.py --a 1 --b 2"),
        (
            "B=8; N=\"run $B\"\npython3 -u t.py --b=${B} --n \"$N\" '$B' 2>&1 | tee log",
            "t.py --b=8 --n run 8 $B",
        ),
        ("A=\"--a 1 \\\n --b 2\"\nA+=' --c'\nnohup python t.py $A > out &", "t.py --a 1 --b 2 --c"),
        (
            "A=(\n  --a 1 # it's one\n  --b 'x y'\n)\nA+=(--c)\npython t.py \"${A[@]}\" ${A[1]}",
            "t.py --a 1 --b x y --c 1",
        ),
        ("G=4\nT=256\npython t.py -b $(( T / (${G} * 2) )) -n $(nproc) -d $((1/0))", "t.py -b 32 -n ? -d ?"),
        (": ${B:=8}\npython t.py $B ${1:-a.yaml} $UNSET \"$@\"", "t.py 8~ a.yaml~ ?"),
        ("B=4\npython t.py ${B:-8} ${B:+--big}", "t.py 4 --big"),
        ("cat <<'END' > x\npython no.py\nEND\necho python no.py\npip install trl\npython t.py", "t.py"),
        ("sbatch <<END\n#!/bin/bash\npython t.py 1\nEND", "t.py 1"),
        ("C=\"python t.py --a 1\"\nsrun -N 2 bash -c \"$C --b 2\"", "t.py --a 1 --b 2"),
        ("sbatch --mem=8G --wrap=\"python t.py --a 1\"", "t.py --a 1"),
        ("conda run -n axolotl python -m pkg.train a=1", "pkg/train a=1"),
        (
            "python -m torch.distributed.run --nproc_per_node 2 t.py",
            "torch.distributed.run --nproc_per_node 2 t.py",
        ),
        ("accelerate launch --multi_gpu -m pkg.cli x", "accelerate launch --multi_gpu -m pkg/cli x"),
        ("bash tools/dist.sh a.py 8 --amp --x 1", "torchrun --nproc_per_node=8 ?/train.py a.py --amp --x 1"),
        ("go() {\n  local b=$1\n  python t.py -b $b\n}\ngo 16", "t.py -b 16"),
        ("function go {\n  python t.py $2\n}\ngo a b", "t.py b"),
        ("FORCE=1 llamafactory-cli train a.yaml", "Library(\"llamafactory\")"),
    ] {
        assert_eq!(read(script), [expected], "{script}");
    }
}

#[test]
fn every_branch_is_followed_and_none_is_trusted() {
    for (script, expected) in [
        ("for b in 8 16; do python t.py $b; done", &["t.py 8", "t.py 16"][..]),
        ("if [ $1 = a ]; then B=1; python t.py $B\nelse B=2; python t.py $B; fi", &["t.py 1", "t.py 2"]),
        ("B=8\nif [ -n \"$BIG\" ]; then B=64; fi\npython t.py $B", &["t.py ?"]),
        ("B=8\n[ -n \"$BIG\" ] && B=64\npython t.py $B", &["t.py ?"]),
        ("if [ -z \"$B\" ]; then B=8; fi\npython t.py $B", &["t.py 8~"]),
        ("case $1 in\n a|b) B=1;;\n *) B=2;;\nesac\nC=3\npython t.py $B $C", &["t.py ? 3"]),
        ("B=8\nwhile getopts b: o; do case $o in b) B=$OPTARG;; esac; done\npython t.py $B", &["t.py 8~"]),
        ("A='--b 8'\nif [ $X ]; then A=\"$A --amp\"; fi\npython t.py $A", &["t.py --b~ 8~"]),
    ] {
        assert_eq!(read(script), expected, "{script}");
    }
}

#[test]
fn a_value_is_placed_where_it_is_written() {
    let script = Text::new(
        "run.sh".into(),
        "#!/bin/sh\nBS=48 # é\nA=\"--bs=$BS --n 7\"\npython t.py $A --w=3".to_owned(),
    );
    let launch = launches(&script, &Caller { is_known: false, open: &|_, _| None }).unwrap().remove(0);
    let placed =
        |word: Word| word.site().map(|site| (site.place().line, &script.content[site.range])).unwrap();
    let [batch, _, seven, workers] = launch.arguments.try_into().unwrap();
    assert_eq!([batch.after(5), seven, workers.after(4)].map(placed), [(2, "48"), (3, "7"), (4, "3")]);
}

#[test]
fn endless_work_is_refused() {
    let doubling = format!("A=xxxxxxxx\n{}python t.py", "A=$A$A\n".repeat(60));
    let nested = format!("{}:{}", "for a in 1 2 3 4 5 6; do ".repeat(20), "; done".repeat(20));
    for script in
        [&doubling, &nested, "f() { f; f; }\nf", &("if a; then ".repeat(5000) + &"fi; ".repeat(5000))]
    {
        assert_eq!(read(script), ["refused"]);
    }
}

#[test]
fn a_long_line_is_read_once() {
    for line in ["<<a;".repeat(400_000), format!("srun {}", "-m a ".repeat(40_000))] {
        assert_eq!(read(&format!("python t.py\n{line}")), ["t.py"]);
    }
}
