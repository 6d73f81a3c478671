//! Parameters, damage and several files' results, in words and in JSON.

use cl_cli::counted;
use serde_json::{Value, json};
use sloth_plot::format::Parameters;
use sloth_plot::{Damage, Fault, Report};

use crate::failure::{Failure, Result};

pub(crate) fn describe(parameters: &Parameters) -> String {
    let Parameters { layers, base_iv, first_index } = *parameters;
    let (layers, base_iv) = (counted(layers.into(), "layer"), hex::encode(base_iv));
    format!("{layers}, first index {first_index}, base IV {base_iv}")
}

/// The JSON object `fields` with the parameters added.
pub(crate) fn with_parameters(mut fields: Value, parameters: &Parameters, is_raw: bool) -> Value {
    fields["layers"] = json!(parameters.layers);
    fields["base_iv"] = json!(hex::encode(parameters.base_iv));
    fields["first_index"] = json!(parameters.first_index);
    fields["raw"] = json!(is_raw);
    fields
}

pub(crate) fn with_scheme(fields: Value, scheme: &sloth_plot::Scheme) -> Value {
    with_parameters(fields, scheme.parameters(), scheme.is_raw())
}

/// The JSON object `fields` with the damage added.
pub(crate) fn with_damage(mut fields: Value, report: &Report) -> Value {
    fields["bad_pieces"] = json!(report.bad_pieces);
    fields["damage"] = report.damage.iter().map(damage_to_json).collect();
    fields["abridged"] = json!(report.abridged);
    fields
}

pub(crate) fn damage_lines(report: &Report) -> Vec<String> {
    let more = report.abridged.then(|| "and more, which --pieces can list".into());
    report.damage.iter().map(Damage::to_string).chain(more).collect()
}

/// The damage in a few words, if there is any.
pub(crate) fn problem(report: &Report) -> Option<String> {
    let first = report.damage.iter().find(|damage| damage.is_loss()).or(report.damage.first())?;
    let cut = report.damage.iter().find(|damage| matches!(damage, Damage::Cut(_)));
    Some(match (report.bad_pieces, cut) {
        (0, _) => first.to_string(),
        (count, Some(cut)) => format!("{}, and {cut}", counted(count, "bad piece")),
        (count, None) => counted(count, "bad piece"),
    })
}

fn damage_to_json(damage: &Damage) -> Value {
    match damage {
        Damage::Pieces(pieces, fault) => {
            let kind = match fault {
                Fault::Checksum => "checksum",
                Fault::Header => "header",
                Fault::Misplaced => "misplaced",
                Fault::Unreadable => "unreadable",
                Fault::Missing => "missing",
                Fault::Shifted => "shifted",
                Fault::Mismatch => "mismatch",
                Fault::ShorterOriginal => "shorter-original",
            };
            json!({ "kind": kind, "start": pieces.start, "end": pieces.end })
        }
        Damage::Header(piece) => json!({ "kind": "header", "start": piece, "end": piece }),
        Damage::Cut(piece) => json!({ "kind": "cut", "start": piece }),
        Damage::TrailingBytes => json!({ "kind": "trailing-bytes" }),
        Damage::LongerOriginal => json!({ "kind": "longer-original" }),
    }
}

/// The JSON for one of several files that gave no result.
pub(crate) fn failure_to_json(path: &str, failure: &Failure) -> Value {
    json!({ "path": path, "ok": false, "error": failure.message, "status": failure.status as u8 })
}

/// Fails with the highest status among `failures`, which befell some of `count` files.
pub(crate) fn sum_up(failures: &[Failure], count: usize, noun: &str) -> Result<()> {
    let Some(worst) = failures.iter().max_by_key(|failure| failure.status as u8) else {
        return Ok(());
    };
    Err(Failure::new(
        worst.status,
        format!("{} of {} failed", failures.len(), counted(count as u64, noun)),
    ))
}
