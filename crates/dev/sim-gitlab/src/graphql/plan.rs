//! Validates a query and reduces it to a tree of fields, with no fragments, directives or variables left.

use std::collections::{BTreeMap, BTreeSet};

use graphql_parser::query::{self as ast, Definition, OperationDefinition, Selection, TypeCondition};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::input::Variables;
use super::schema::{Checked, Type};
use crate::profile::Behaviour;

const MAX_DEPTH: usize = 20;
/// Fragments can make a short query expand without end. No query within GitLab's limits comes near these two.
const MAX_SELECTIONS: usize = 20_000;
const MAX_NESTING: usize = 64;

type Selections<'q> = ast::SelectionSet<'q, &'q str>;
type Operation<'q> = OperationDefinition<'q, &'q str>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Query {
    pub(super) query: String,
    variables: Option<Map<String, Value>>,
    operation_name: Option<String>,
}

pub(super) struct Field {
    /// The alias, or else the name.
    pub(super) key: String,
    pub(super) name: String,
    /// The type that has this field.
    pub(super) parent: Type,
    pub(super) returns: Option<Type>,
    pub(super) arguments: Map<String, Value>,
    pub(super) children: Vec<Field>,
}

impl Field {
    pub(super) fn text(&self, argument: &str) -> Option<&str> {
        self.arguments.get(argument)?.as_str()
    }

    /// A negative size counts as 0.
    pub(super) fn size(&self, argument: &str) -> Option<usize> {
        Some(self.arguments.get(argument)?.as_i64()?.try_into().unwrap_or(0))
    }
}

pub(super) fn plan(query: &Query, behaviour: &Behaviour) -> Checked<Vec<Field>> {
    let document = ast::parse_query::<&str>(&query.query).map_err(|error| error.to_string())?;
    let (mut operations, mut fragments) = (Vec::new(), BTreeMap::new());
    for definition in &document.definitions {
        match definition {
            Definition::Operation(operation) => operations.push(operation),
            Definition::Fragment(fragment) => drop(fragments.insert(fragment.name, fragment)),
        }
    }
    let (variables, selections) = match choose(&operations, query.operation_name.as_deref())? {
        Operation::SelectionSet(selections) => (Variables::default(), selections),
        Operation::Query(it) => {
            (Variables::bind(&it.variable_definitions, query.variables.as_ref())?, &it.selection_set)
        }
        Operation::Mutation(_) | Operation::Subscription(_) => return Err("Only queries are simulated".into()),
    };
    let unused = fragments.keys().copied().collect();
    let mut planner = Planner { behaviour, variables, fragments, unused, visited: 0 };
    let fields = planner.select(Type::Query, selections, 0)?;
    planner.variables.check_all_used()?;
    match (planner.unused.first(), depth(&fields)) {
        // With several operations, another may be the one that uses it.
        (Some(name), _) if operations.len() == 1 => Err(format!("Fragment {name} was defined, but not used")),
        (_, depth) if depth > MAX_DEPTH => {
            Err(format!("Query has depth of {depth}, which exceeds max depth of {MAX_DEPTH}"))
        }
        _ => Ok(fields),
    }
}

fn choose<'d, 'q>(operations: &[&'d Operation<'q>], name: Option<&str>) -> Checked<&'d Operation<'q>> {
    match (operations, name) {
        ([only], None) => Ok(only),
        (_, None) => Err("An operation name is required".into()),
        (_, Some(name)) => {
            let named = operations.iter().find(|it| matches!(it, Operation::Query(query) if query.name == Some(name)));
            named.copied().ok_or_else(|| format!("No operation named \"{name}\""))
        }
    }
}

fn depth(fields: &[Field]) -> usize {
    fields.iter().map(|field| 1 + depth(&field.children)).max().unwrap_or(0)
}

struct Planner<'d, 'q> {
    behaviour: &'d Behaviour,
    variables: Variables,
    fragments: BTreeMap<&'q str, &'d ast::FragmentDefinition<'q, &'q str>>,
    unused: BTreeSet<&'q str>,
    visited: usize,
}

impl<'q> Planner<'_, 'q> {
    fn select(&mut self, parent: Type, selections: &Selections<'q>, nesting: usize) -> Checked<Vec<Field>> {
        self.visited += selections.items.len();
        if self.visited > MAX_SELECTIONS || nesting > MAX_NESTING {
            return Err("Query expands too far; do its fragments form a loop?".into());
        }
        let mut fields = Vec::new();
        for selection in &selections.items {
            let (found, directives) = match selection {
                Selection::Field(it) => (vec![self.field(parent, it, nesting)?], &it.directives),
                Selection::FragmentSpread(it) => (self.spread(parent, it.fragment_name, nesting)?, &it.directives),
                Selection::InlineFragment(it) => {
                    it.type_condition.iter().try_for_each(|condition| check_condition(condition, parent))?;
                    (self.select(parent, &it.selection_set, nesting + 1)?, &it.directives)
                }
            };
            if self.included(directives)? {
                merge(&mut fields, found)?;
            }
        }
        Ok(fields)
    }

    fn field(&mut self, parent: Type, field: &ast::Field<'q, &'q str>, nesting: usize) -> Checked<Field> {
        let name = field.name;
        let definition = parent
            .field(name, self.behaviour)
            .ok_or_else(|| format!("Field '{name}' doesn't exist on type '{}'", parent.name()))?;
        let arguments = self.variables.arguments(name, &definition.arguments, &field.arguments)?;
        let children = match (definition.returns, field.selection_set.items.is_empty()) {
            (None, true) => Vec::new(),
            (None, false) => return Err(format!("Selections can't be made on scalars (field '{name}')")),
            (Some(_), true) => return Err(format!("Field must have selections (field '{name}')")),
            (Some(returns), false) => self.select(returns, &field.selection_set, nesting + 1)?,
        };
        let key = field.alias.unwrap_or(name).into();
        Ok(Field { key, name: name.into(), parent, returns: definition.returns, arguments, children })
    }

    fn spread(&mut self, parent: Type, name: &str, nesting: usize) -> Checked<Vec<Field>> {
        let fragment = *self.fragments.get(name).ok_or_else(|| format!("Fragment {name} was used, but not defined"))?;
        self.unused.remove(name);
        check_condition(&fragment.type_condition, parent)?;
        self.select(parent, &fragment.selection_set, nesting + 1)
    }

    fn included(&mut self, directives: &[ast::Directive<'q, &'q str>]) -> Checked<bool> {
        directives.iter().try_fold(true, |included, directive| {
            let keep_when = match directive.name {
                "include" => true,
                "skip" => false,
                other => return Err(format!("Directive @{other} is not defined")),
            };
            let arguments = self.variables.arguments(directive.name, &[("if", "Boolean!")], &directive.arguments)?;
            Ok(included && arguments.get("if") == Some(&keep_when.into()))
        })
    }
}

fn check_condition<'q>(TypeCondition::On(name): &TypeCondition<'q, &'q str>, parent: Type) -> Checked<()> {
    let parent = parent.name();
    if *name == parent { Ok(()) } else { Err(format!("Fragment on {name} can't be spread inside {parent}")) }
}

/// Fields with one key become one field, provided that they ask for the same thing.
fn merge(fields: &mut Vec<Field>, more: Vec<Field>) -> Checked<()> {
    for new in more {
        match fields.iter_mut().find(|field| field.key == new.key) {
            None => fields.push(new),
            Some(old) if old.name == new.name && old.arguments == new.arguments => {
                merge(&mut old.children, new.children)?
            }
            Some(_) => return Err(format!("Field '{}' has a field or argument conflict", new.key)),
        }
    }
    Ok(())
}
