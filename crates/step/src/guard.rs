//! Evaluates `when` expressions.

use std::sync::Arc;
use std::thread;

use cel::{Context, Env, ParseErrors, Value};

use crate::Guard;

/// Tekton's CEL parser has the same bound.
const MAX_CEL_CHARS: usize = 100_000;

/// The parser bounds its recursion, but needs more stack for that depth than a caller may have.
const CEL_STACK_BYTES: usize = 64 << 20;

/// Why a `when` expression is neither true nor false.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GuardError {
    /// It has this many characters, which is too many.
    #[error("a CEL expression has {0} characters, and at most {MAX_CEL_CHARS} are allowed")]
    TooLong(usize),
    /// It is not CEL.
    #[error("the CEL expression `{expression}` is not valid: {reason}")]
    Syntax {
        /// The expression.
        expression: String,
        /// What is wrong, and where.
        reason: String,
    },
    /// It has no value, as with an unknown name or a division by zero.
    #[error("the CEL expression `{expression}` cannot be evaluated: {reason}")]
    Evaluation {
        /// The expression.
        expression: String,
        /// What went wrong.
        reason: String,
    },
    /// Its value is of another type.
    #[error("the CEL expression `{expression}` must be true or false, but has the type {found}")]
    NotBoolean {
        /// The expression.
        expression: String,
        /// The type of its value.
        found: String,
    },
}

impl Guard {
    /// Whether the expression is true as it stands; variables must have been replaced.
    ///
    /// CEL has its standard functions and macros, with no variables and no extensions.
    pub fn holds(&self) -> Result<bool, GuardError> {
        match self {
            Self::In(input, values) => Ok(values.contains(input)),
            Self::NotIn(input, values) => Ok(!values.contains(input)),
            Self::Cel(expression) => evaluate_apart(expression),
        }
    }
}

/// Evaluates on a thread of its own, which has stack enough and contains any panic of the library.
fn evaluate_apart(expression: &str) -> Result<bool, GuardError> {
    let length = expression.chars().count();
    if length > MAX_CEL_CHARS {
        return Err(GuardError::TooLong(length));
    }
    let failed = |reason| GuardError::Evaluation { expression: expression.into(), reason };
    thread::scope(|scope| {
        thread::Builder::new()
            .stack_size(CEL_STACK_BYTES)
            .spawn_scoped(scope, || evaluate(expression))
            .map_err(|error| failed(format!("no thread could be started: {error}")))?
            .join()
            .map_err(|_| failed("the evaluator gave up on it".into()))?
    })
}

fn evaluate(source: &str) -> Result<bool, GuardError> {
    let expression = source.to_owned();
    let env = Env::stdlib().with_optional_support(false);
    let program = match env.compile(source) {
        Ok(program) => program,
        Err(errors) => return Err(GuardError::Syntax { expression, reason: first_of(&errors) }),
    };
    match program.execute(&Context::with_env(Arc::new(env))) {
        Ok(Value::Bool(holds)) => Ok(holds),
        Ok(other) => Err(GuardError::NotBoolean { expression, found: other.type_of().to_string() }),
        Err(error) => Err(GuardError::Evaluation { expression, reason: error.to_string() }),
    }
}

/// Later errors mostly follow from the first.
fn first_of(errors: &ParseErrors) -> String {
    errors.errors.first().map_or_else(String::new, |error| {
        let (line, column) = error.pos;
        format!("{} (line {line}, column {column})", error.msg)
    })
}
