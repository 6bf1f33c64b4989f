//! The `gitlab` crate's endpoints for writing settings, with bodies of our own.
//!
//! Its bodies cannot clear the timeout, and it measures the note in bytes where GitLab counts characters.

use std::borrow::Cow;

use gitlab::api::{BodyError, Endpoint, JsonParams, runners::EditRunner, users::CreateRunner};
use http::Method;
use serde_json::{Value, json};

use crate::{Error, Owner, Settings};

/// An endpoint with its body replaced.
pub(crate) struct WithBody<E> {
    endpoint: E,
    body: Value,
}

impl<E: Endpoint> Endpoint for WithBody<E> {
    fn method(&self) -> Method {
        self.endpoint.method()
    }

    fn endpoint(&self) -> Cow<'static, str> {
        self.endpoint.endpoint()
    }

    fn body(&self) -> Result<Option<(&'static str, Vec<u8>)>, BodyError> {
        JsonParams::into_body(&self.body)
    }
}

pub(crate) fn create(owner: Owner, settings: &Settings) -> Result<WithBody<CreateRunner<'static>>, Error> {
    let (mut builder, mut body) = (CreateRunner::builder(), json!(settings));
    let runner_type = match owner {
        Owner::Instance => {
            builder.instance();
            "instance_type"
        }
        Owner::Group(id) => {
            builder.group(id.0);
            body["group_id"] = id.0.into();
            "group_type"
        }
        Owner::Project(id) => {
            builder.project(id.0);
            body["project_id"] = id.0.into();
            "project_type"
        }
    };
    body["runner_type"] = runner_type.into();
    Ok(WithBody { endpoint: builder.build().map_err(Error::build_failed)?, body })
}

pub(crate) fn edit(id: u64, settings: &Settings) -> Result<WithBody<EditRunner<'static>>, Error> {
    Ok(WithBody {
        endpoint: EditRunner::builder().runner(id).build().map_err(Error::build_failed)?,
        body: json!(settings),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clear_is_sent_and_an_absent_setting_is_not() {
        let settings = Settings { maximum_timeout: Some(None), tag_list: Some(Vec::new()), ..Settings::default() };
        let (_, body) = edit(7, &settings).unwrap().body().unwrap().unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&body).unwrap(), json!({"maximum_timeout": null, "tag_list": []}));
    }
}
