//! The conditions of tasks and steps.

use super::{Report, cel, each};
use crate::diagnostic::quote;
use crate::{FieldPath, WhenExpression};

pub(super) fn expressions(all: &[WhenExpression], at: &FieldPath, report: &mut Report) {
    for (when, at) in each(all, at, "when") {
        let compares = !when.input.is_empty() || when.operator.is_some() || !when.values.is_empty();
        if !when.cel.is_empty() && compares {
            let cause = "`cel` cannot be set together with `input`, `operator` and `values`";
            report.refuse(at.field("cel"), cause, "make them two expressions; both must hold");
        } else if !when.cel.is_empty() {
            if let Err(fault) = cel::compile(&when.cel) {
                let cause = format!("invalid CEL expression {}: {fault}", quote(&when.cel));
                let remedy = "variables are pasted in as text, so quote them and compare them \
                              with strings, as in `'$(params.x)' == 'y'`";
                report.refuse(at.field("cel"), cause, remedy);
            }
        } else if !compares {
            let remedy = "set `input`, `operator` and `values`, or `cel`";
            report.refuse(at, "the when expression is empty", remedy);
        } else if when.operator.is_none() {
            report.refuse(at.field("operator"), "missing field `operator`", "use `in` or `notin`");
        } else if when.values.is_empty() {
            let remedy = "list what the input is compared with";
            report.refuse(at.field("values"), "`values` must not be empty", remedy);
        }
    }
}
