//! Imports between the files of a project, and the values that reach a script.

use super::heap::MAX_ITEMS;
use super::{Kind, Role, Value};
use crate::source::trace::Tracer;

/// The number that `run.py` knows as `N` after `imports`.
fn imported(imports: &str) -> Option<f64> {
    let script = format!("{imports}\nnn.Linear(N, 1)\n");
    let files = [
        ("p/run.py", script.as_str()),
        ("p/a/config.py", "N = 4"),
        ("p/b/config.py", "N = 512\n_M = 3"),
        ("p/b/starred.py", "from .config import *"),
        ("p/src/app/__init__.py", "from .core.sizes import WIDTH as N"),
        ("p/src/app/base.py", "N = 6"),
        ("p/src/app/core/__init__.py", "from . import sizes"),
        ("p/src/app/core/sizes.py", "from ..base import N\nimport app\nWIDTH = 2 * N"),
    ];

    crate::source::read(&files, &[], &[]).record.layers.first().map(|layer| layer.parameters)
}

#[test]
fn every_form_of_import_reaches_its_own_module() {
    for (imports, expected) in [
        ("from b.config import N", Some(512.0)),
        ("from a.config import N", Some(4.0)),
        ("from b import config\nN = config.N", Some(512.0)),
        ("import a.config, b.config\nN = a.config.N + b.config.N", Some(516.0)),
        ("import b.config as settings\nN = settings.N", Some(512.0)),
        ("from .b.config import N", Some(512.0)),
        ("from b.starred import N", Some(512.0)),
        ("from app import N", Some(12.0)),
        ("import app.core\nN = app.core.sizes.WIDTH", Some(12.0)),
        ("from b.starred import _M as N", None),
        ("from c.config import N", None),
        ("from config import N", None),
        ("from base import N", None),
    ] {
        assert_eq!(imported(imports), expected, "{imports}");
    }
}

#[test]
fn the_given_folder_may_be_a_package() {
    let files = [("run.py", "from . import N\nnn.Linear(N, 1)\n"), ("__init__.py", "N = 7")];
    assert_eq!(crate::source::read(&files, &[], &[]).record.layers[0].parameters, 7.0);
}

#[test]
fn a_slice_with_written_bounds_takes_its_own_items() {
    for (slice, first) in
        [("1:", Some(5.0)), ("-1:", Some(7.0)), (":2", Some(3.0)), ("2:1", None), ("9:", None)]
    {
        assert_eq!(imported(&format!("N = [3, 5, 7][{slice}][0]")), first, "{slice}");
    }
}

#[test]
fn only_a_sample_of_a_large_table_is_copied() {
    let mut tracer = Tracer::default();
    let table = tracer.create(Role::Dict);
    tracer.objects[table].items = vec![Value::default(); 10 * MAX_ITEMS];
    assert_eq!(tracer.leaves(&Kind::Object(table).into()).len(), MAX_ITEMS);
}
