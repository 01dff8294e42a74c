//! Makes edits in a file's bytes, and writes the difference as a patch.

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use jsonc_parser::ast::{StringLit, Value};
use jsonc_parser::common::Ranged;
use memchr::memmem;

use crate::report::Edit;

/// The file with its edits, or `None` if it lacks the text of one. All else stays byte for byte.
pub fn edited(bytes: &[u8], edits: &[&Edit]) -> Option<Vec<u8>> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let (mark, rest) = bytes.split_at(mark);
    if encoding == UTF_8 {
        return Some([mark, &in_utf8(rest, edits)?].concat());
    }
    let text = encoding.decode_without_bom_handling_and_without_replacement(rest)?;
    let text = String::from_utf8(in_utf8(text.as_bytes(), edits)?).ok()?;
    let order = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
    Some(mark.iter().copied().chain(text.encode_utf16().flat_map(order)).collect())
}

fn in_utf8(bytes: &[u8], edits: &[&Edit]) -> Option<Vec<u8>> {
    if !bytes.contains(&b'\n') && bytes.contains(&b'\r') {
        let swap =
            |bytes: &[u8], old, new| Vec::from_iter(bytes.iter().map(|&it| if it == old { new } else { it }));
        return Some(swap(&in_utf8(&swap(bytes, b'\r', b'\n'), edits)?, b'\n', b'\r'));
    }
    let mut edits = edits.to_vec();
    // From the end, since an edit may add lines.
    edits.sort_by_key(|edit| std::cmp::Reverse((edit.cell, edit.line)));
    edits.into_iter().try_fold(bytes.to_vec(), |bytes, edit| match edit.cell {
        Some(cell) => in_notebook(String::from_utf8(bytes).ok()?, cell, edit).map(String::into_bytes),
        None => in_text(&bytes, edit),
    })
}

fn in_text(bytes: &[u8], edit: &Edit) -> Option<Vec<u8>> {
    let mut lines = bytes.split_inclusive(|&byte| byte == b'\n');
    let start: usize =
        lines.by_ref().take(usize::try_from(edit.line).ok()?.checked_sub(1)?).map(<[u8]>::len).sum();
    let line = lines.next()?;
    // The reader saw a replacement character for each byte that is not UTF-8, most likely in a comment.
    let kept = edit.old.find(char::REPLACEMENT_CHARACTER).map_or("", |at| &edit.old[at..]);
    let (old, new) = (edit.old.strip_suffix(kept)?, edit.new.strip_suffix(kept)?);
    let at = start + memmem::find(line, old.as_bytes())?;
    let ends_in_return = if line.ends_with(b"\n") { line } else { &bytes[..start] }.ends_with(b"\r\n");
    let new = if ends_in_return { new.replace('\n', "\r\n") } else { new.to_owned() };
    Some([&bytes[..at], new.as_bytes(), &bytes[at + old.len()..]].concat())
}

/// A cell's source is one string, or a list of them with a line in each.
fn in_notebook(mut json: String, cell: u32, edit: &Edit) -> Option<String> {
    let tree = jsonc_parser::parse_to_ast(&json, &Default::default(), &Default::default()).ok()?.value?;
    let cell =
        tree.as_object()?.get_array("cells")?.elements.get(usize::try_from(cell).ok()?.checked_sub(1)?)?;
    let rewritten =
        |string: &StringLit<'_>, edit: &Edit| String::from_utf8(in_text(string.value.as_bytes(), edit)?).ok();
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let (range, new) = match &cell.as_object()?.get("source")?.value {
        Value::StringLit(source) => (source.range(), quoted(&rewritten(source, edit)?)),
        source => {
            let line = source
                .as_array()?
                .elements
                .get(usize::try_from(edit.line).ok()?.checked_sub(1)?)?
                .as_string_lit()?;
            let lines = rewritten(line, &Edit { line: 1, ..edit.clone() })?;
            let above = &json[..line.start()];
            let joint = format!(",{}", &above[above.trim_end().len()..]);
            (line.range(), lines.split_inclusive('\n').map(quoted).collect::<Vec<_>>().join(&joint))
        }
    };
    json.replace_range(range.start..range.end, &new);
    Some(json)
}

/// A unified diff that `git apply` and `patch -p1` take.
pub fn patch(path: &str, before: &[u8], after: &[u8]) -> Vec<u8> {
    let mut options = diffy::DiffOptions::new();
    options.set_original_filename(format!("a/{path}")).set_modified_filename(format!("b/{path}"));
    options.create_patch_bytes(before, after).to_bytes()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_first_byte_order_mark_is_one() {
        let marks = "\u{feff}".repeat(200_000).into_bytes();
        assert!(super::edited(&marks, &[]) == Some(marks));
    }
}
