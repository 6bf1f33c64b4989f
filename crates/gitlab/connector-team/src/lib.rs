//! The connectors for GitLab's groups, projects, members, variables and tokens.
//!
//! | Kind | External name | What shows that an interrupted create made it |
//! |---|---|---|
//! | `Group`, `Project` | `7` | A marker in the description, removed straight afterwards |
//! | `Member` | `group/7/42` or `group/7/@alice` | GitLab says that the credential's user added the member |
//! | `Variable` | `project/7/KEY/production` or `instance/KEY` | A marker in the description, removed straight afterwards |
//! | `AccessToken`, `DeployToken` | `7` | A marker in the description or the name, which stays |
//!
//! GitLab answers 404 both for a group or project that is gone and for one that is hidden. So that reply alone never
//! counts as "gone", for it or for anything in it.

mod json;
mod member;
mod namespace;
mod owner;
mod report;
mod token;
mod variable;

pub use member::Members;
pub use namespace::{Groups, Namespace, Namespaces, Projects};
pub use token::{AccessTokens, DeployTokens, TokenKind, Tokens};
pub use variable::Variables;
