//! Sizes, formats and remedies that the code states.

use crate::settings::names::look_up;
use crate::source::python::{Argument, Call, Kind, Value};
use crate::source::record::{Change, Setting, Sign, Split, Stated};
use crate::source::trace::Tracer;
use crate::source::{Origin, Span, names};

const MAX_SETTINGS: usize = 2000;
/// In code these are nearly always the arguments of a layer.
const OF_LAYERS: [&str; 2] = ["doubtful_size", "momentum"];

impl Tracer<'_> {
    /// Notes a value that is bound to an option's name.
    pub(super) fn note_setting(&mut self, name: &str, value: &Value, span: Span, is_used: bool) {
        let is_format = value.kind == Kind::Import && value.label().contains("float");
        let is_stated = value.is_constant() || is_format || matches!(value.kind, Kind::Multiple(_));
        // `batch_size = x.size(0)` reads a size, and does not choose one.
        if !(is_stated || is_used) || value.number().is_some() && value.origin.is_none() {
            return;
        }
        let Some(known) = look_up(name).filter(|known| !OF_LAYERS.contains(&known.key)) else { return };
        let Some(key) = known.own_key() else { return };
        let text = match &value.kind {
            Kind::Text(text) => text.to_string(),
            Kind::Bool(flag) => flag.to_string(),
            _ if is_format => value.label().to_owned(),
            _ => return self.note_amount(key, name, value, span, is_used),
        };
        if !self.state.is_optional {
            let (spelling, is_default) = (name.to_owned(), value.traits.is_default);
            self.note(Setting { key, spelling, value: Stated::Text(text), span, is_used, is_default });
        }
    }

    /// Notes a number whose meaning its use shows.
    pub(super) fn note_quantity(&mut self, key: &'static str, value: &Value, span: Span, is_used: bool) {
        self.note_amount(key, "", value, span, is_used);
    }

    fn note_amount(&mut self, key: &'static str, name: &str, value: &Value, span: Span, is_used: bool) {
        let is_wanted =
            !value.traits.varies || value.kind == Kind::Unknown || matches!(value.kind, Kind::Multiple(_));
        if let Some(amount) = value.amount().filter(|_| is_wanted) {
            let (is_used, is_default) = (is_used && !self.state.is_optional, value.traits.is_default);
            self.note(Setting {
                key,
                spelling: name.to_owned(),
                value: Stated::Amount(amount),
                span,
                is_used,
                is_default,
            });
        }
    }

    /// Notes what a call chooses.
    pub(super) fn choose(&mut self, key: &'static str, word: &str, span: Span) {
        if !self.state.is_optional {
            let value = Stated::Text(word.to_owned());
            self.note(Setting {
                key,
                spelling: String::new(),
                value,
                span,
                is_used: true,
                is_default: false,
            });
        }
    }

    fn note(&mut self, mut setting: Setting) {
        // A module serves many jobs, so what it only names, or does for some options, may not be this job's.
        setting.is_default |=
            self.is_imported(self.frame.listing) && (!setting.is_used || self.state.is_undecided);
        if self.record.settings.len() < MAX_SETTINGS {
            self.record.settings.push(setting);
        }
    }

    /// Notes the step of `range(0, len(data), step)`, which is how batches are cut by hand.
    pub(super) fn note_stride(&mut self, stride: &Argument, end: &str) {
        if !self.state.in_module
            && (end.contains("len(") || end.contains("shape[0]") || end.contains("size(0)"))
        {
            let split = end.split(['(', '.', ')']).find_map(names::whole_set).or(self.state.scope);
            let quantity = if split == Some(Split::Evaluation) { "eval_batch" } else { "batch" };
            self.note_quantity(quantity, &stride.value, stride.span, false);
        }
    }

    pub(super) fn note_devices(&mut self, call: &Call) {
        if let Some(ids) = call.argument(1, "device_ids")
            && let Some(count) = self.numbers(&ids.value).map(|ids| ids.len())
        {
            self.note_quantity("gpus", &Kind::Number(count as f64).into(), ids.span, true);
        }
    }

    /// Notes what any call's name and keywords show, whoever defines it.
    pub(super) fn note_call(&mut self, call: &Call) {
        let is_enabled = call.keyword("enabled").is_none_or(|flag| flag.value.usual_truth() != Some(false));
        match call.name() {
            "autocast" | "GradScaler" if is_enabled => self.choose("autocast", "true", call.span),
            "checkpoint" if call.arguments.len() > 1 => self.choose("checkpointing", "true", call.span),
            "checkpoint_sequential"
            | "gradient_checkpointing_enable"
            | "enable_gradient_checkpointing"
            | "set_grad_checkpointing" => {
                self.choose("checkpointing", "true", call.span);
            }
            "LoraConfig" | "get_peft_model" => self.choose("lora", "true", call.span),
            "init_process_group" => {
                let size = call.value(3, "world_size");
                let is_alone = size.number() == Some(1.0) && !size.traits.is_default;
                // A program may use gloo to keep in step; whoever pastes it has memory trouble on a GPU.
                let is_for_cpus = call.value(0, "backend").text() == Some("gloo") && self.paste().is_none();
                if !is_alone && !is_for_cpus {
                    self.see_with(Sign::ProcessGroup, call.span, self.device_selection(call));
                }
            }
            "set_device" | "set_device_index" | "Accelerator" => self.see(Sign::SelectsDevice, call.span),
            "get_device" | "select_device" | "init_distributed_device" | "init_distributed_mode" => {
                self.see(Sign::SelectsDevice, call.span)
            }
            "pad_sequence" | "DataCollatorWithPadding" | "DataCollatorForSeq2Seq" | "from_data_list" => {
                self.see(Sign::VariableSize, call.span)
            }
            "Resize" | "RandomResizedCrop" | "CenterCrop" | "RandomCrop" => {
                let size = call.argument(0, "size");
                let side = size
                    .and_then(|size| self.numbers(&size.value))
                    .filter(|sides| sides.iter().all(|side| *side == sides[0]));
                if let (Some(size), Some([side, ..])) = (size, side.as_deref()) {
                    self.note_quantity(
                        "size",
                        &Kind::Number(*side).into(),
                        size.span,
                        call.name() != "Resize",
                    );
                }
            }
            _ => {}
        }
        for argument in &call.arguments {
            if let Some(keyword) = &argument.keyword {
                self.note_keyword(call, keyword, argument);
            }
        }
    }

    /// The line that selects a rank's GPU before the group starts, after the imports that it needs.
    fn device_selection(&self, call: &Call) -> Option<Change> {
        let torch = self.parsed[call.span.listing].listing.torch_name();
        let (index, modules) = match call.argument(4, "rank").map(|rank| self.text(rank.span)) {
            Some(rank) if names::in_text(rank).count() > 1 => return None,
            Some(rank) => (format!("{rank} % {torch}.cuda.device_count()"), &[torch][..]),
            None => ("int(os.environ[\"LOCAL_RANK\"])".to_owned(), &["os", torch][..]),
        };
        let is_missing =
            |name: &&&str| self.origin() == Origin::File && self.lookup(name).kind != Kind::Import;
        let imports: String =
            modules.iter().filter(is_missing).flat_map(|name| ["import ", name, "\n"]).collect();
        Some(Change::Before(call.span, format!("{imports}{torch}.cuda.set_device({index})")))
    }

    fn note_keyword(&mut self, call: &Call, keyword: &str, argument: &Argument) {
        let (value, span) = (&argument.value, argument.span);
        match keyword {
            // Any tensor has a format; only a whole model's is a setting.
            "torch_dtype" | "dtype"
                if call.name() != "from_pretrained" || call.enables("quantization_config") => {}
            "padding" if value.kind == Kind::Bool(true) || value.text() == Some("longest") => {
                self.see(Sign::VariableSize, span)
            }
            "device_ids" | "device_id" if call.name() != "DataParallel" => {
                self.see(Sign::SelectsDevice, span)
            }
            // The loader knows which split it is for, and `generate` limits what it writes.
            "batch_size" if call.name().ends_with("Loader") || names::is_loader(call.name()) => {}
            "max_length" if call.name() == "generate" => {}
            "default" | "type" | "help" | "dim" | "device" => {}
            "batch_size" if call.name() == "map" => {}
            _ => {
                let is_handed_on = keyword != "batch_size" && !names::among(call.name(), "dict map");
                self.note_setting(
                    keyword,
                    value,
                    span,
                    is_handed_on && (value.is_constant() || keyword.contains("batch")),
                );
            }
        }
    }
}
