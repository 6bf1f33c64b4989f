//! Fills a parameter `x` in from `xRef` or `xSelector`, by Crossplane's rules.
//!
//! Crossplane keeps any value that is set. A value that we resolved ourselves also follows an edit of `xRef`, and a
//! change of its target.

mod resolver;
mod site;
mod targets;

pub(crate) use self::{
    resolver::{MANAGER, Resolver},
    targets::{Dependency, Targets},
};
