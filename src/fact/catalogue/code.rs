//! The names and meanings of the facts about code.

use crate::fact::Kind::{Flag, Lines, Number, Text};
use crate::fact::Spec;

pub const SPECS: &[Spec] = &[
    Spec::new("code.present", Flag, "Python code was given or pasted."),
    Spec::new("code.text", Lines, "The code, without its comments."),
    Spec::new("code.lines", Number, "How many lines that is, without the empty ones."),
    Spec::new("code.is_pasted", Flag, "All of the code stands among the input's own lines."),
    Spec::new("code.trains", Flag, "The code has a backward pass or uses a trainer."),
    // What outlives an iteration.
    Spec::new(
        "code.keeps_unvisited_graph",
        Flag,
        "A tensor is summed, appended or stored across iterations, and no backward() frees its graph.",
    ),
    Spec::new(
        "code.keeps_loss_after_backward",
        Flag,
        "A tensor is kept with its graph across iterations, but backward() frees that graph's activations.",
    ),
    Spec::new(
        "code.carries_state",
        Flag,
        "Recurrent state, a buffer or a moving average is updated from itself with its graph.",
    ),
    Spec::new(
        "code.may_keep_graph",
        Flag,
        "What looks like a model's output is summed or collected undetached.",
    ),
    Spec::new("code.remakes_model", Flag, "Pasted code makes a model anew for each round, request or trial."),
    Spec::new("code.deletes_model_only", Flag, "Pasted code deletes a model, but not its optimizer."),
    Spec::new("code.retain_graph", Flag, "A loop passes retain_graph=True, and no second backward needs it."),
    Spec::new("code.sums_batches", Flag, "The losses of several batches are summed for one backward pass."),
    Spec::new("code.logs_tensor", Flag, "A tensor with its graph is handed to a logger."),
    Spec::new("code.kept_name", Text, "The variable that holds the kept graph or tensors."),
    Spec::new("code.kept_in_evaluation", Flag, "The kept graph is one of evaluation, not of training."),
    Spec::new(
        "code.keeps_tensors",
        Flag,
        "Detached GPU tensors that are not scalars pile up across iterations.",
    ),
    Spec::new(
        "code.keeps_large_tensors",
        Flag,
        "Training keeps feature maps or hidden states of every step.",
    ),
    Spec::new(
        "code.keeps_models",
        Flag,
        "A model is built per fold or trial while the earlier ones are held.",
    ),
    // Evaluation.
    Spec::new("code.eval_batch_ratio", Number, "The evaluation batch divided by the training batch."),
    Spec::new(
        "code.eval_whole_set",
        Flag,
        "A whole validation or test set goes through the model in one call.",
    ),
    Spec::new(
        "code.may_pass_whole_set",
        Flag,
        "What looks like a whole set goes through the model in one call.",
    ),
    Spec::new(
        "code.eval_batch_tiny",
        Flag,
        "An evaluation batch is a few MiB of thumbnails, such as MNIST's.",
    ),
    Spec::new("code.eval_without_no_grad", Flag, "Evaluation or inference runs while autograd is recording."),
    Spec::new("code.acts_without_no_grad", Flag, "An agent chooses its actions while autograd is recording."),
    Spec::new(
        "code.may_record_graph",
        Flag,
        "Pasted code runs a model, and shows no training and no no_grad.",
    ),
    Spec::new("code.eval_under_no_grad", Flag, "All evaluation runs under no_grad or inference_mode."),
    Spec::new("code.collects_predictions", Flag, "Evaluation collects its outputs on the GPU."),
    Spec::new(
        "code.collects_large_outputs",
        Flag,
        "The collected outputs are hidden states, feature maps or vocabulary-sized logits.",
    ),
    // The traceback, matched to the code.
    Spec::new("code.failed_in_evaluation", Flag, "The failing line belongs to evaluation or inference."),
    Spec::new("code.failed_in_training", Flag, "The failing line belongs to a training step."),
    Spec::new("code.failed_with_grad", Flag, "Autograd was recording at the failing line."),
    Spec::new("code.failed_on_whole_set", Flag, "The failing line passes a whole set through the model."),
    Spec::new(
        "code.failed_on_gathered",
        Flag,
        "The failing line works on DataParallel's gathered output, or is its backward pass.",
    ),
    Spec::new("code.trained_before_failure", Flag, "The failing line runs only after a training loop."),
    // Devices and checkpoints.
    Spec::new(
        "code.loss_on_gathered",
        Flag,
        "The loss is computed outside DataParallel, on gathered outputs.",
    ),
    Spec::new(
        "code.gathered_output_small",
        Flag,
        "What DataParallel gathers is small, such as class scores.",
    ),
    Spec::new("code.partly_parallel", Flag, "Only a part of the model is wrapped in DataParallel."),
    Spec::new("code.no_set_device", Flag, "A process group is started, and no rank selects its own GPU."),
    Spec::new("code.load_without_map_location", Flag, "torch.load is called without map_location."),
    Spec::new(
        "code.checkpoint_kept_on_gpu",
        Flag,
        "A checkpoint is loaded to the GPU and is still referenced after load_state_dict.",
    ),
    Spec::new("code.retries_in_except", Flag, "A failed step is retried inside its except block."),
    // The model and its inputs.
    Spec::new(
        "code.trains_on_whole_set",
        Flag,
        "Pasted code trains on the whole set at once, without batches.",
    ),
    Spec::new(
        "code.set_on_gpu",
        Flag,
        "Pasted code moves a whole set to the GPU, and cuts its batches there.",
    ),
    Spec::new("code.all_pairs", Flag, "One tensor holds a value for every pair of rows."),
    Spec::new("code.huge_tensor", Flag, "The sizes of a new tensor come to 4 GiB or more."),
    Spec::new("code.casts_on_gpu", Flag, "A pretrained model is cast to 16 bits only once it is on the GPU."),
    Spec::new("code.manual_attention", Flag, "Attention scores are computed as a matrix, by hand."),
    Spec::new("code.variable_size_inputs", Flag, "Batches are padded or built so that their size varies."),
    Spec::new("code.large_layers", Number, "How many layers have at least 1 GiB of float32 weights."),
    Spec::new("code.largest_layers", Number, "How many layers are as large as the largest."),
    Spec::new("code.flatten_linear", Flag, "The largest layer is a Linear with a huge in_features."),
];
