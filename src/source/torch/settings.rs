//! Sizes, formats and remedies that the code states.

use crate::source::python::arguments::{Argument, Call};
use crate::source::python::value::{Kind, Value};
use crate::source::record::{Choice, Quantity, Setting, Sign, Split, Topic};
use crate::source::trace::Tracer;
use crate::source::{Span, names};

const MAX_SETTINGS: usize = 2000;

impl Tracer<'_> {
    /// Notes a value that is bound to a telling name.
    pub fn note_setting(&mut self, name: &str, value: &Value, span: Span, is_used: bool) {
        if value.number().is_none() && !matches!(value.kind, Kind::Multiple(_)) && !is_used {
            return;
        }
        // `batch_size = x.size(0)` reads a size, and does not choose one.
        if let Some(quantity) =
            names::quantity(name).filter(|_| value.origin.is_some() || value.number().is_none())
        {
            self.note_quantity(quantity, value, span, is_used);
        }
    }

    pub fn note_quantity(&mut self, quantity: Quantity, value: &Value, span: Span, is_used: bool) {
        let is_wanted =
            !value.traits.varies || value.kind == Kind::Unknown || matches!(value.kind, Kind::Multiple(_));
        if let Some(amount) =
            value.amount().filter(|_| is_wanted && self.record.settings.len() < MAX_SETTINGS)
        {
            self.record.settings.push(Setting {
                quantity,
                amount,
                span,
                is_used: is_used && !self.state.is_optional,
            });
        }
    }

    /// Notes the step of `range(0, len(data), step)`, which is how batches are cut by hand.
    pub fn note_stride(&mut self, stride: &Argument, end: &str) {
        if !self.state.in_module
            && (end.contains("len(") || end.contains("shape[0]") || end.contains("size(0)"))
        {
            let split = end.split(['(', '.', ')']).find_map(names::whole_set).or(self.state.scope);
            let quantity =
                if split == Some(Split::Evaluation) { Quantity::EvalBatch } else { Quantity::Batch };
            self.note_quantity(quantity, &stride.value, stride.span, false);
        }
    }

    pub fn note_devices(&mut self, call: &Call) {
        if let Some(ids) = call.argument(1, "device_ids")
            && let Some(count) = self.numbers(&ids.value).map(|ids| ids.len())
        {
            self.note_quantity(Quantity::Gpus, &Kind::Number(count as f64).into(), ids.span, true);
        }
    }

    pub fn choose(&mut self, topic: Topic, word: &str, span: Span) {
        if !self.state.is_optional && self.record.choices.len() < MAX_SETTINGS {
            self.record.choices.push(Choice { topic, word: word.to_owned(), span });
        }
    }

    fn see_remedy(&mut self, sign: Sign, span: Span) {
        if !self.state.is_optional {
            self.see(sign, span);
        }
    }

    /// Follows argparse's `add_argument`.
    pub fn add_option(&mut self, parser: &Value, call: &Call) {
        let flags = call.positional().filter_map(|flag| flag.value.text());
        let longest =
            flags.max_by_key(|flag| flag.len()).map(|flag| flag.trim_start_matches('-').replace('-', "_"));
        let Some(name) =
            call.keyword("dest").and_then(|dest| dest.value.text().map(str::to_owned)).or(longest)
        else {
            return;
        };
        let mut value = match (call.keyword("default"), call.value(usize::MAX, "action").text()) {
            (Some(default), _) if default.value.kind != Kind::None => default.value.clone(),
            (_, Some("store_true")) => Kind::Bool(false).into(),
            (_, Some("store_false")) => Kind::Bool(true).into(),
            _ => Value::default(),
        };
        self.christen(&mut value, &name);
        self.note_setting(&name, &value, call.span, false);
        if let Some(parser) = self.object_for(parser) {
            self.set(parser, &name, value.into_default());
        }
    }

    /// Notes what any call's name and keywords show, whoever defines it.
    pub fn note_call(&mut self, call: &Call) {
        let is_enabled = call.keyword("enabled").is_none_or(|flag| flag.value.usual_truth() != Some(false));
        match call.name() {
            "autocast" | "GradScaler" if is_enabled => self.see_remedy(Sign::MixedPrecision, call.span),
            "checkpoint" if call.arguments.len() > 1 => self.see_remedy(Sign::Checkpointing, call.span),
            "checkpoint_sequential"
            | "gradient_checkpointing_enable"
            | "enable_gradient_checkpointing"
            | "set_grad_checkpointing" => {
                self.see_remedy(Sign::Checkpointing, call.span);
            }
            "LoraConfig" | "get_peft_model" => self.see_remedy(Sign::Lora, call.span),
            "init_process_group" => self.see(Sign::ProcessGroup, call.span),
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
                        Quantity::ImageSide,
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

    fn note_keyword(&mut self, call: &Call, keyword: &str, argument: &Argument) {
        let (value, span) = (&argument.value, argument.span);
        let is_on = value.usual_truth() == Some(true);
        let format = || {
            [("bf", "bf16"), ("16", "fp16"), ("32", "fp32")]
                .into_iter()
                .find(|(sign, _)| value.text().unwrap_or(self.text(span)).contains(sign))
        };
        match keyword {
            "fp16" | "bf16" if is_on => {
                self.see_remedy(Sign::MixedPrecision, span);
                self.choose(Topic::Precision, keyword, span);
            }
            "precision" | "mixed_precision" => {
                if let Some((_, format)) =
                    format().filter(|(_, format)| *format != "fp32" && value.is_constant())
                {
                    self.see_remedy(Sign::MixedPrecision, span);
                    self.choose(Topic::Precision, format, span);
                }
            }
            "torch_dtype" | "dtype"
                if call.name() == "from_pretrained" && !call.enables("quantization_config") =>
            {
                if let Some((_, format)) = format() {
                    self.choose(Topic::Precision, format, span);
                }
            }
            "load_in_8bit" if is_on => self.choose(Topic::Precision, "int8", span),
            "load_in_4bit" if is_on => self.choose(Topic::Precision, "int4", span),
            "gradient_checkpointing" | "use_gradient_checkpointing" if is_on => {
                self.see_remedy(Sign::Checkpointing, span)
            }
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
            _ if value.amount().is_some() => {
                let is_used = keyword != "batch_size" && !names::among(call.name(), "dict map");
                if keyword != "batch_size" || call.name() != "map" {
                    self.note_setting(
                        keyword,
                        value,
                        span,
                        is_used && (value.number().is_some() || keyword.contains("batch")),
                    );
                }
            }
            _ => {}
        }
    }
}
