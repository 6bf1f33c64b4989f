//! Checks arguments and variables against their types, and turns them into JSON.

use std::collections::BTreeMap;

use graphql_parser::query as ast;
use serde_json::{Map, Value};

use super::schema::{self, Argument, Checked, parse_global_id};

type Literal<'q> = ast::Value<'q, &'q str>;

struct Variable {
    declared_type: String,
    has_default: bool,
    value: Value,
    used: bool,
}

/// The variables of one operation.
#[derive(Default)]
pub(super) struct Variables(BTreeMap<String, Variable>);

impl Variables {
    pub(super) fn bind<'q>(
        definitions: &[ast::VariableDefinition<'q, &'q str>],
        given: Option<&Map<String, Value>>,
    ) -> Checked<Self> {
        let mut variables = Self::default();
        for ast::VariableDefinition { name, var_type, default_value, .. } in definitions {
            let declared_type = var_type.to_string();
            let value = match (given.and_then(|given| given.get(*name)), default_value) {
                (Some(value), _) => Some(value.clone()),
                (None, Some(default)) => Self::default().evaluate(default, &declared_type)?,
                (None, None) => Some(Value::Null),
            };
            let value = value
                .and_then(|value| coerce(value, &declared_type))
                .ok_or_else(|| format!("Variable ${name} of type {declared_type} was provided invalid value"))?;
            let variable = Variable { declared_type, has_default: default_value.is_some(), value, used: false };
            if variables.0.insert((*name).into(), variable).is_some() {
                return Err(format!("There can only be one variable named \"{name}\""));
            }
        }
        Ok(variables)
    }

    pub(super) fn check_all_used(&self) -> Checked<()> {
        let unused = self.0.iter().find(|(_, variable)| !variable.used);
        unused.map_or(Ok(()), |(name, _)| Err(format!("Variable ${name} is declared but not used")))
    }

    /// The arguments of a field or directive. Those that are null are left out.
    pub(super) fn arguments<'q>(
        &mut self,
        field: &str,
        accepted: &[Argument],
        given: &[(&'q str, Literal<'q>)],
    ) -> Checked<Map<String, Value>> {
        let mut arguments = Map::new();
        for (name, literal) in given {
            let Some((_, expected)) = accepted.iter().find(|(accepted, _)| accepted == name) else {
                return Err(format!("Field '{field}' doesn't accept argument '{name}'"));
            };
            let value =
                self.evaluate(literal, expected)?.and_then(|value| coerce(value, expected)).ok_or_else(|| {
                    format!("Argument '{name}' on Field '{field}' has an invalid value. Expected type '{expected}'.")
                })?;
            if arguments.insert((*name).into(), value).is_some() {
                return Err(format!("There can be only one argument named \"{name}\""));
            }
        }
        arguments.retain(|_, value| !value.is_null());
        match accepted.iter().find(|(name, expected)| expected.ends_with('!') && !arguments.contains_key(*name)) {
            Some((name, _)) => Err(format!("Field '{field}' is missing required arguments: {name}")),
            None => Ok(arguments),
        }
    }

    /// `None` if the literal is of the wrong sort. JSON cannot tell an enum from a string, so that is checked here.
    fn evaluate<'q>(&mut self, literal: &Literal<'q>, expected: &str) -> Checked<Option<Value>> {
        let wants_enum = schema::enum_values(expected.trim_matches(['[', ']', '!'])).is_some();
        Ok(match literal {
            Literal::Variable(name) => Some(self.read(name, expected)?),
            Literal::Null => Some(Value::Null),
            Literal::Boolean(value) => Some((*value).into()),
            Literal::Int(number) => number.as_i64().map(Value::from),
            Literal::String(text) => (!wants_enum).then(|| text.as_str().into()),
            Literal::Enum(word) => wants_enum.then(|| (*word).into()),
            Literal::List(items) => {
                let Some(expected) = item_type(expected) else { return Ok(None) };
                items.iter().map(|item| self.evaluate(item, expected)).collect::<Checked<_>>()?
            }
            Literal::Float(_) | Literal::Object(_) => None,
        })
    }

    fn read(&mut self, name: &str, expected: &str) -> Checked<Value> {
        let variable = self.0.get_mut(name).ok_or_else(|| format!("Variable ${name} is used but not declared"))?;
        let declared = variable.declared_type.as_str();
        let same = declared.trim_end_matches('!') == expected.trim_end_matches('!');
        if !same || (expected.ends_with('!') && !declared.ends_with('!') && !variable.has_default) {
            return Err(format!("Type mismatch on variable ${name} ({declared} / {expected})"));
        }
        variable.used = true;
        Ok(variable.value.clone())
    }
}

fn item_type(list_type: &str) -> Option<&str> {
    list_type.trim_end_matches('!').strip_prefix('[')?.strip_suffix(']')
}

/// The value as the type would have it, if it fits. A lone value passes for a list of one.
fn coerce(value: Value, expected: &str) -> Option<Value> {
    match (value, item_type(expected)) {
        (Value::Null, _) => (!expected.ends_with('!')).then_some(Value::Null),
        (Value::Array(items), Some(expected)) => items.into_iter().map(|item| coerce(item, expected)).collect(),
        (value, Some(expected)) => coerce(value, expected).map(|item| vec![item].into()),
        (value, None) => fits(&value, expected.trim_end_matches('!')).then_some(value),
    }
}

fn fits(value: &Value, scalar: &str) -> bool {
    match (scalar, value) {
        ("Boolean", Value::Bool(_)) | ("String" | "ID", Value::String(_)) => true,
        ("Int", Value::Number(number)) => number.as_i64().is_some_and(|number| i32::try_from(number).is_ok()),
        ("CiRunnerID", Value::String(id)) => parse_global_id("Ci::Runner", id).is_some(),
        ("UserID", Value::String(id)) => parse_global_id("User", id).is_some(),
        (_, Value::String(word)) => schema::enum_values(scalar).is_some_and(|words| words.contains(&word.as_str())),
        _ => false,
    }
}
