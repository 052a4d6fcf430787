//! Finds the XML in a file as people save it.

use gpushare_api::parse::decode_text;

use super::Problem;

const OPENING: &str = "<nvidia_smi_log";
const CLOSING: &str = "</nvidia_smi_log>";

/// The root element alone, on its own line number. Prompts and warnings around it are left out, and so is
/// the DOCTYPE, with any entities that it might declare.
pub fn document(bytes: &[u8]) -> Result<String, Problem> {
    // PowerShell's `>` writes UTF-16.
    let text = decode_text(bytes);
    let start = text.find(OPENING).ok_or_else(|| what_else(&text))?;
    let (before, rest) = text.split_at(start);
    if rest[OPENING.len()..].contains(OPENING) {
        return Err(Problem::SeveralReports);
    }
    let end = rest.rfind(CLOSING).ok_or(Problem::CutShort)? + CLOSING.len();
    let mut document = "\n".repeat(before.matches('\n').count());
    escape_process_names(&rest[..end], &mut document);
    Ok(document)
}

fn what_else(text: &str) -> Problem {
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    if text.trim().is_empty() {
        Problem::Empty
    } else if has(&["NVIDIA-SMI has failed", "Failed to initialize NVML", "No devices were found"]) {
        Problem::SmiFailed
    } else if has(&["<!DOCTYPE nvidia_smi_log"]) {
        Problem::CutShort
    } else if has(&["NVSMI LOG"]) {
        Problem::OtherForm("the text from `nvidia-smi -q`")
    } else if has(&["NVIDIA-SMI "]) {
        Problem::OtherForm("nvidia-smi's table")
    } else if has(&["(UUID: GPU-"]) {
        Problem::OtherForm("the list from `nvidia-smi -L`")
    } else if has(&[","]) && has(&["MiB", "[%]", " %", "GPU-", "uuid"]) && !has(&["<"]) {
        Problem::OtherForm("nvidia-smi's CSV")
    } else {
        Problem::NotAReport
    }
}

/// A process chooses its own name, and one with `&` or `<` in it must not spoil the whole report.
fn escape_process_names(mut xml: &str, out: &mut String) {
    const START: &str = "<process_name>";
    const ESCAPES: [&str; 6] = ["&amp;", "&lt;", "&gt;", "&quot;", "&apos;", "&#"];
    while let Some(start) = xml.find(START).map(|at| at + START.len())
        && let Some(length) = xml[start..].find("</process_name>")
    {
        out.push_str(&xml[..start]);
        let name = &xml[start..start + length];
        let name =
            name.trim().strip_prefix("<![CDATA[").and_then(|name| name.strip_suffix("]]>")).unwrap_or(name);
        for (at, c) in name.char_indices() {
            match c {
                '<' => out.push_str("&lt;"),
                '>' => out.push_str("&gt;"),
                '&' if !ESCAPES.iter().any(|escape| name[at..].starts_with(escape)) => out.push_str("&amp;"),
                _ if c.is_control() && c != '\n' => out.push(' '),
                _ => out.push(c),
            }
        }
        xml = &xml[start + length..];
    }
    out.push_str(xml);
}
