//! Bounds the work of a CEL expression, which the library does not.
//!
//! Without loops, time and memory follow the expression's length. So loops pay: for each turn,
//! and for each use of the loop's variable, through which a value could double again and again. So
//! does `matches`, which compiles its pattern every time.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cel::common::ast::{CallExpr, EntryExpr, Expr};
use cel::objects::Key;
use cel::{Context, ExecutionError, IdedExpr, Value};

/// Roughly the bytes of expression and data that loops may go over.
const BUDGET: usize = 4 << 20;

/// What any one value costs, beside its text.
const VALUE_COST: usize = 16;
/// A short pattern can compile to megabytes.
const PATTERN_COST: usize = BUDGET / 128;

// No expression can spell these names.
const PAY_FOR_TURNS: &str = "@turns";
const PAY_FOR_USE: &str = "@use";
const PAY_FOR_PATTERN: &str = "@pattern";

/// The value of `expression`, which is `length` bytes long, or why it has none.
pub(super) fn evaluate(
    mut expression: IdedExpr,
    length: usize,
    mut context: Context<'_, '_>,
) -> Result<Value, String> {
    insert_payments(&mut expression, &mut Vec::new());
    let meter = Arc::new(Meter::default());
    let [turns, uses, patterns] = [(); 3].map(|()| Arc::clone(&meter));
    let pay_for_turns = move |range: Value| turns.pay(items(&range).saturating_mul(length), range);
    let pay_for_use = move |value: Value| uses.pay(size(&value), value);
    let pay_for_pattern = move |value: Value| patterns.pay(PATTERN_COST, value);
    (context.add_function(PAY_FOR_TURNS, pay_for_turns))
        .and_then(|()| context.add_function(PAY_FOR_USE, pay_for_use))
        .and_then(|()| context.add_function(PAY_FOR_PATTERN, pay_for_pattern))
        .map_err(|error| error.to_string())?;

    let value = context.resolve(&expression);
    // CEL lets `||` and `&&` swallow errors, so the meter has the last word.
    if meter.spent.load(Relaxed) > BUDGET {
        return Err("its loops or patterns are too costly; work the answer out in a step".into());
    }
    value.map_err(|error| error.to_string())
}

#[derive(Default)]
struct Meter {
    spent: AtomicUsize,
}

impl Meter {
    fn pay(&self, cost: usize, value: Value) -> Result<Value, ExecutionError> {
        let spent = self.spent.load(Relaxed).saturating_add(cost);
        self.spent.store(spent, Relaxed);
        if spent > BUDGET {
            Err(ExecutionError::function_error("loop", "spent"))
        } else {
            Ok(value)
        }
    }
}

/// `variables` are those of the loops around `node`.
fn insert_payments(node: &mut IdedExpr, variables: &mut Vec<String>) {
    let children: Vec<&mut IdedExpr> = match &mut node.expr {
        Expr::Ident(name) if variables.contains(name) => return pass_through(node, PAY_FOR_USE),
        Expr::Comprehension(each) => {
            insert_payments(&mut each.iter_range, variables);
            pass_through(&mut each.iter_range, PAY_FOR_TURNS);
            variables.push(each.iter_var.clone());
            insert_payments(&mut each.loop_step, variables);
            variables.pop();
            return;
        }
        Expr::Call(call) if call.func_name == "matches" => {
            call.args.last_mut().into_iter().for_each(|it| pass_through(it, PAY_FOR_PATTERN));
            call.target.as_deref_mut().into_iter().chain(&mut call.args).collect()
        }
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        // No struct type is declared, so a struct fails before its fields are evaluated.
        Expr::Struct(_) | Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => return,
    };
    children.into_iter().for_each(|child| insert_payments(child, variables));
}

fn pass_through(node: &mut IdedExpr, function: &str) {
    let args = vec![mem::take(node)];
    node.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args });
}

fn items(range: &Value) -> usize {
    match range {
        Value::List(list) => list.len(),
        Value::Map(map) => map.map.len(),
        _ => 0,
    }
}

fn size(value: &Value) -> usize {
    let key_size = |key: &Key| if let Key::String(text) = key { text.len() } else { 0 };
    let contents = match value {
        Value::String(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(list) => list.iter().map(size).sum(),
        Value::Map(map) => map.map.iter().map(|(key, value)| key_size(key) + size(value)).sum(),
        _ => 0,
    };
    VALUE_COST + contents
}
