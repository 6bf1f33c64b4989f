//! Runs a plan. What is missing and what is forbidden are both a plain null.

use serde_json::{Value, json};

use super::connection::{Page, Position, cursor};
use super::plan::Field;
use super::schema::{global_id, parse_global_id};
use super::{cost, runners};
use crate::world::{Job, Manager, Namespace, Owner, Runner, RunnerType, User, Viewer};

/// Something whose fields can be asked for.
#[derive(Clone, Copy)]
enum Node<'a> {
    Query,
    Complexity,
    Runner(&'a Runner),
    Manager(&'a Runner, &'a Manager),
    Permissions(&'a Runner),
    Job(&'a Job),
    Namespace(&'a Namespace),
    User(&'a User),
}

type Rows<'a> = Vec<(Position, Node<'a>)>;

pub(super) struct Executor<'a> {
    viewer: Viewer<'a>,
    score: usize,
    errors: Vec<Value>,
}

impl<'a> Executor<'a> {
    pub(super) fn run(viewer: Viewer<'a>, fields: &[Field]) -> Value {
        let mut executor = Self { viewer, score: cost::of(fields, &viewer.world.behaviour), errors: Vec::new() };
        let data = object(fields, |field| executor.resolve(Node::Query, field));
        if executor.errors.is_empty() {
            json!({"data": data})
        } else {
            json!({"data": data, "errors": executor.errors})
        }
    }

    fn resolve(&mut self, node: Node<'a>, field: &Field) -> Value {
        match (node, field.name.as_str()) {
            (Node::Query, _) => self.query(field),
            (Node::Runner(runner), _) => self.runner(runner, field),
            (Node::Namespace(namespace), _) => self.namespace(namespace, field),
            (Node::Manager(runner, manager), name) => runners::manager_scalar(self.viewer.world, runner, manager, name),
            (Node::Permissions(runner), _) => self.viewer.can_update(runner).into(),
            (Node::Job(job), "tags") => job.tags.clone().into(),
            (Node::Job(job), _) => runners::time(Some(job.queued_at)),
            (Node::User(user), "id") => global_id("User", user.id),
            (Node::User(user), _) => user.name.as_str().into(),
            (Node::Complexity, "score") => self.score.into(),
            (Node::Complexity, _) => cost::limit(self.viewer).into(),
        }
    }

    fn descend(&mut self, node: Option<Node<'a>>, field: &Field) -> Value {
        node.map(|node| object(&field.children, |child| self.resolve(node, child))).into()
    }

    fn query(&mut self, field: &Field) -> Value {
        let Viewer { world, user, .. } = self.viewer;
        let node = match field.name.as_str() {
            "runners" => return self.runners(None, field),
            "jobs" => return self.jobs(field),
            "runner" => {
                let id = field.text("id").and_then(|id| parse_global_id("Ci::Runner", id));
                id.and_then(|id| world.runners.get(id)).filter(|runner| self.viewer.can_query(runner)).map(Node::Runner)
            }
            "project" => field.text("fullPath").and_then(|path| self.visible(world.namespaces.project_at(path)?.key)),
            "group" => field.text("fullPath").and_then(|path| self.visible(world.namespaces.group_at(path)?.key)),
            "currentUser" => user.map(Node::User),
            "queryComplexity" => Some(Node::Complexity),
            _ => None,
        };
        self.descend(node, field)
    }

    fn runner(&mut self, runner: &'a Runner, field: &Field) -> Value {
        match (field.name.as_str(), runner.runner_type) {
            ("createdBy", _) => self.descend(self.viewer.world.accounts.user(runner.created_by).map(Node::User), field),
            ("userPermissions", _) => self.descend(Some(Node::Permissions(runner)), field),
            ("ownerProject", RunnerType::Project) => {
                self.descend(runner.owner.and_then(|key| self.visible(key)), field)
            }
            ("projects", RunnerType::Project) | ("groups", RunnerType::Group) => {
                let rows = runner.assignments().flatten().filter_map(|key| Some((by_id(key.id()), self.visible(key)?)));
                self.connection(rows.collect(), field)
            }
            ("managers", _) => {
                let rows = runner.managers.iter().map(|manager| (by_id(manager.id), Node::Manager(runner, manager)));
                self.connection(rows.collect(), field)
            }
            ("ownerProject" | "projects" | "groups", _) => Value::Null,
            (name, _) => runners::scalar(self.viewer, runner, name),
        }
    }

    /// Jobs that the user may not see are left out, with no error.
    fn jobs(&mut self, field: &Field) -> Value {
        let (viewer, world, runner) = (self.viewer, self.viewer.world, field.text("compatibleRunnerId"));
        if !field.arguments.contains_key("statuses") {
            self.errors.push(json!({"message": "Field 'jobs' doesn't accept these arguments"}));
            return Value::Null;
        }
        let runner = runner.map(|id| world.runners.get(parse_global_id("Ci::Runner", id)?));
        let shown = world.jobs.pending().filter(|job| match runner {
            Some(runner) => {
                runner.is_some_and(|runner| viewer.can_update(runner) && job.matches(runner, &world.namespaces))
            }
            None => viewer.is_admin(),
        });
        let mut rows: Rows<'a> = shown.map(|job| ((0, -i128::from(job.id)), Node::Job(job))).collect();
        rows.reverse();
        self.connection(rows, field)
    }

    fn namespace(&mut self, namespace: &Namespace, field: &Field) -> Value {
        match field.name.as_str() {
            "runners" => self.runners(Some(namespace.key), field),
            "id" => global_id(&field.parent.name(), namespace.key.id()),
            "name" => namespace.name.as_str().into(),
            "path" => namespace.path().into(),
            "fullPath" => namespace.full_path.as_str().into(),
            "fullName" | "nameWithNamespace" => namespace.full_name().into(),
            "webUrl" => namespace.web_url(&self.viewer.world.url).into(),
            _ => Value::Null,
        }
    }

    fn visible(&self, key: Owner) -> Option<Node<'a>> {
        self.viewer.world.namespaces.get(key).filter(|_| self.viewer.can_see(key)).map(Node::Namespace)
    }

    fn runners(&mut self, of: Option<Owner>, field: &Field) -> Value {
        let Some(found) = runners::list(self.viewer, of, field) else { return Value::Null };
        let rows = found.into_iter().map(|runner| (runners::position(runner, field), Node::Runner(runner)));
        self.connection(rows.collect(), field)
    }

    fn connection(&mut self, rows: Rows<'a>, field: &Field) -> Value {
        match Page::cut(rows, field) {
            Ok(page) => object(&field.children, |child| self.page(&page, child)),
            Err(message) => {
                self.errors.push(json!({"message": message}));
                Value::Null
            }
        }
    }

    fn page(&mut self, page: &Page<Node<'a>>, field: &Field) -> Value {
        match field.name.as_str() {
            "count" => page.count.into(),
            "nodes" => page.rows.iter().map(|(_, node)| self.descend(Some(*node), field)).collect(),
            "edges" => page.rows.iter().map(|(position, node)| self.edge(*position, *node, field)).collect(),
            _ => object(&field.children, |child| page_info(page, &child.name)),
        }
    }

    fn edge(&mut self, position: Position, node: Node<'a>, field: &Field) -> Value {
        object(&field.children, |child| match child.name.as_str() {
            "cursor" => cursor(position),
            _ => self.descend(Some(node), child),
        })
    }
}

fn object(fields: &[Field], mut resolve: impl FnMut(&Field) -> Value) -> Value {
    let mut value =
        |field: &Field| if field.name == "__typename" { field.parent.name().into() } else { resolve(field) };
    fields.iter().map(|field| (field.key.clone(), value(field))).collect()
}

fn by_id(id: u64) -> Position {
    (0, id.into())
}

fn page_info(page: &Page<Node<'_>>, name: &str) -> Value {
    match name {
        "hasNextPage" => page.has_next.into(),
        "hasPreviousPage" => page.has_previous.into(),
        "startCursor" => page.rows.first().map(|(position, _)| cursor(*position)).into(),
        _ => page.rows.last().map(|(position, _)| cursor(*position)).into(),
    }
}
