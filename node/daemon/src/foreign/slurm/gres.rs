//! Slurm's lists of generic resources, like `gpu:a100:2(IDX:0,3),gpu:v100:0(IDX:N/A),mps:0`.

use gpushare_api::parse::quote;
use gpushare_core::foreign::{ForeignCard, Usage};
use gpushare_crdt::limits::GPUS_PER_HOST;

/// No host has this many devices, even of MIG's.
const LARGEST_COUNT: usize = 4096;

/// The GPUs of one type.
struct Gpus<'a> {
    model: Option<&'a str>,
    count: usize,
    indices: Option<Vec<usize>>,
}

/// A host's cards from its `Gres` and `GresUsed`, and whether it is left open which of them are taken.
pub fn cards(gres: &str, used: &str) -> Result<(Vec<ForeignCard>, bool), String> {
    let (mut unplaced, taken) = (gpus(gres)?, gpus(used)?);
    let sum = |list: &[Gpus]| list.iter().map(|gpus| gpus.count).sum::<usize>();
    let highest = taken.iter().filter_map(|gpus| gpus.indices.as_ref()).flatten().max();
    let total = sum(&unplaced).max(sum(&taken)).max(highest.map_or(0, |index| index + 1)).min(LARGEST_COUNT);

    // Indices run over all types, which need not be in the order of the list. So the taken cards go in first.
    let mut cards: Vec<Option<ForeignCard>> = vec![None; total];
    let mut uncounted = Vec::new();
    for gpus in taken {
        let Some(indices) = &gpus.indices else {
            uncounted.push(gpus);
            continue;
        };
        for card in cards.iter_mut().enumerate().filter(|(at, _)| indices.contains(at)).map(|(_, card)| card)
        {
            let model = take_one(&mut unplaced, gpus.model).flatten().or(gpus.model);
            *card = Some(ForeignCard { model: model.map(String::from), usage: Usage::Taken });
        }
    }
    let is_counted =
        sum(&uncounted) > 0 && cards.iter().filter(|card| card.is_none()).count() > sum(&uncounted);
    // Slurm does not count a GPU as used when jobs have parts of it.
    let has_parts = items(used)?.into_iter().any(|item| {
        let item = item.replace("(null)", "");
        let counted = item.split('(').next().unwrap_or_default();
        (item.starts_with("shard:") || item.starts_with("mps:")) && !counted.ends_with(":0")
    });
    let card = |card: Option<ForeignCard>| {
        card.unwrap_or_else(|| {
            let model = take_one(&mut unplaced, None).flatten();
            let usage = match take_one(&mut uncounted, model) {
                Some(_) => Usage::Taken,
                None if has_parts => Usage::Unknown,
                None => Usage::Unused,
            };
            ForeignCard { model: model.map(String::from), usage }
        })
    };
    Ok((cards.into_iter().take(GPUS_PER_HOST).map(card).collect(), is_counted))
}

/// Counts off one that may be of that model, and gives the model that it is listed under.
fn take_one<'a>(list: &mut [Gpus<'a>], model: Option<&str>) -> Option<Option<&'a str>> {
    let gpus = list.iter_mut().find(|gpus| gpus.count > 0 && may_be_same(gpus.model, model))?;
    gpus.count -= 1;
    Some(gpus.model)
}

pub(super) fn may_be_same(a: Option<&str>, b: Option<&str>) -> bool {
    a.zip(b).is_none_or(|(a, b)| a.eq_ignore_ascii_case(b))
}

/// The cards in one job's list for a host, unless they are only counted.
pub(super) fn numbered(list: &str) -> Option<Vec<u32>> {
    let types = if list.is_empty() { Vec::new() } else { gpus(list).ok()? };
    let indices: Vec<Vec<usize>> = types.into_iter().map(|gpus| gpus.indices).collect::<Option<_>>()?;
    Some(indices.concat().into_iter().map(|index| index as u32).collect())
}

fn gpus(list: &str) -> Result<Vec<Gpus<'_>>, String> {
    if list.is_empty() {
        return Err("a list of resources is empty".into());
    }
    let is_gpus = |item: &&str| item.split([':', '(']).next() == Some("gpu");
    let read = |item| one_type(item).ok_or_else(|| format!("{} is cut off or wrong", quote(item)));
    items(list)?.into_iter().filter(is_gpus).map(read).collect()
}

/// `gpu:4`, `gpu:3090:3(IDX:0-1,3)`, `gpu:a100:4(S:0-1)` or `gpu:(null):2(IDX:0-1)`.
fn one_type(item: &str) -> Option<Gpus<'_>> {
    let (counted, remark) = match item.strip_suffix(')') {
        Some(open) => open.rsplit_once('(')?,
        None => (item, ""),
    };
    let (named, count) = counted.rsplit_once(':')?;
    let count = count.parse().ok().filter(|count| *count <= LARGEST_COUNT)?;
    let model = named.split(':').nth(1).filter(|model| !matches!(*model, "" | "(null)" | "no_consume"));
    let indices = match remark.strip_prefix("IDX:") {
        None | Some("N/A") => None,
        // Slurm cuts the list there without a sign, and then only the count holds.
        Some(ranges) if ranges.len() >= 63 => indices(ranges).filter(|indices| indices.len() == count),
        Some(ranges) => Some(indices(ranges).filter(|indices| indices.len() == count)?),
    };
    Some(Gpus { model, count, indices })
}

fn indices(ranges: &str) -> Option<Vec<usize>> {
    let mut indices = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        if first > last || last >= LARGEST_COUNT || indices.last() >= Some(&first) {
            return None;
        }
        indices.extend(first..=last);
    }
    Some(indices)
}

/// Splits at the commas outside parentheses.
fn items(list: &str) -> Result<Vec<&str>, String> {
    let mut depth = 0i32;
    let items: Vec<&str> = list
        .split(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        })
        .collect();
    if depth != 0 || items.contains(&"") { Err(format!("{} is cut off", quote(list))) } else { Ok(items) }
}

/// The models and counts in a job's `gres:gpu:2`, `gres/gpu:a100=2` or `gpu:a100`.
pub(super) fn asked(list: &str) -> impl Iterator<Item = (Option<&str>, usize)> {
    list.split(',').filter_map(|item| {
        let mut fields = item.split([':', '/', '=']).skip_while(|field| *field == "gres");
        fields.next().filter(|name| *name == "gpu")?;
        let count = |field: &str| field.parse().ok().filter(|count| *count <= GPUS_PER_HOST * 16);
        Some(match (fields.next(), fields.next()) {
            (Some(model), Some(number)) => (Some(model), count(number)?),
            // A model may be a number, like 3090.
            (Some(field), None) => count(field).map_or((Some(field), 1), |count| (None, count)),
            (None, _) => (None, 1),
        })
    })
}
