//! Matching a traceback to the code.

use super::*;

#[test]
fn an_edited_file_does_not_clear_the_code_that_ran() {
    let mut program = program("with torch.no_grad():\n    for x in val_loader:\n        model(x)\n");
    let frames = [frame(4, "<module>", "model(x)")];
    assert!(facts_of(&program, &frames).holds("code.eval_under_no_grad"));
    program.compare_with(&frames);
    let facts = facts_of(&program, &frames);
    assert!(facts.get("code.eval_under_no_grad").is_none() && facts.get("code.failed_with_grad").is_none());
}

#[test]
fn the_traceback_tells_which_call_of_a_shared_function_failed() {
    let code = "def run(loader, training):\n    with torch.set_grad_enabled(training):\n        for x in loader:\n            out = model(x)\n            if training:\n                out.backward()\nrun(first, True)\nrun(second, False)\n";
    let (program, inner) = (program(code), frame(6, "run", "out = model(x)"));
    let facts = facts_of(&program, &[frame(10, "<module>", "run(second, False)"), inner.clone()]);
    assert!(
        facts.holds("code.failed_in_evaluation")
            && facts.holds("code.trained_before_failure")
            && !facts.holds("code.failed_with_grad")
    );
    assert!(
        facts_of(&program, &[frame(9, "<module>", "run(first, True)"), inner.clone()])
            .holds("code.failed_in_training")
    );
    assert_eq!(program.locate(&inner).map(|place| place.line), Some(6));
    assert_eq!(program.locate(&frame(6, "run", "a line of another version")), None);
}

#[test]
fn a_forward_method_belongs_to_the_call_in_the_traceback() {
    let code = "class Net(nn.Module):\n    def forward(self, x):\n        return self.body(x)\nnet = Net()\n\
                for x in loader:\n    net(x).sum().backward()\nbest = copy.deepcopy(net)\nbest.eval()\ny = best(z)\n";
    let program = crate::source::read(&[("train.py", code)], &[], &[]);
    let frames = [frame(9, "<module>", "y = best(z)"), frame(3, "forward", "return self.body(x)")];
    assert!(facts_of(&program, &frames).holds("code.failed_in_evaluation"));
}

#[test]
fn a_traceback_s_own_lines_show_only_what_they_hold() {
    let context = vec![(7, "model.eval()".to_owned()), (8, "out = model(X_test)".to_owned())];
    let facts = facts_of(&Program::default(), &[Frame { context, ..frame(8, "", "out = model(X_test)") }]);
    assert!(facts.holds("code.failed_on_whole_set"));
    assert!(facts.get("code.eval_without_no_grad").is_none() && facts.get("code.present").is_none());
}
