//! A strict simulator of GitLab's runner API.
