//! The keys of `config.toml` and their types, as gitlab-runner [`VERSION`] decodes them.
//!
//! The agent matches keys in any letter case, exits on a value of the wrong type, and ignores a key that it does not
//! know. This module gives each key one spelling, and finds the other two cases. Errors name the key, never its value.

use anyhow::{Result, bail, ensure};
use toml::{Table, Value};

use self::Type::{Any, Choice, Duration, Fields, Flag, Integer, Label, List, Map, OneOrMore, Quantity, Text};

/// The major and minor version of the agent whose keys these are.
pub(crate) const VERSION: (u32, u32) = (19, 3);

/// Each entry has the names of some fields, with spaces between them, and their type.
pub(super) type FieldTypes = &'static [(&'static str, Type)];

#[derive(Clone, Copy)]
pub(super) enum Type {
    Text,
    Flag,
    Integer,
    /// Text such as `1h30m`, or nanoseconds.
    Duration,
    /// Text such as `500m` or `2Gi`.
    Quantity,
    /// The value of one of the runner's labels.
    Label,
    /// One of these words.
    Choice(&'static str),
    List(&'static Type),
    OneOrMore(&'static Type),
    Map(&'static Type),
    Fields(FieldTypes),
    /// The settings of a feature that a fleet does not look into.
    Any,
}

const TEXTS: Type = List(&Text);
const TEXT_MAP: Type = Map(&Text);

const FILE: Type = Fields(&[
    ("listen_address user sentry_dsn", Text),
    ("log_level", Choice("debug info warn warning error fatal panic trace")),
    ("log_format", Choice("runner text json")),
    ("concurrent check_interval shutdown_timeout", Integer),
    ("connection_max_age", Duration),
    ("labels", Map(&Label)),
    ("session_server", Fields(&[("listen_address advertise_address", Text), ("session_timeout", Integer)])),
    ("machine experimental", Map(&Any)),
    ("runners", List(&RUNNER)),
]);

const RUNNER: Type = Fields(&[
    ("name url token tls-ca-file tls-cert-file tls-key-file builds_dir cache_dir clone_url shell", Text),
    ("pre_get_sources_script post_get_sources_script pre_build_script post_build_script", Text),
    ("slot_cgroup_template step_runner_image", Text),
    (
        "executor",
        Choice(
            "kubernetes shell custom docker docker-windows docker-autoscaler docker+machine instance ssh parallels \
             virtualbox",
        ),
    ),
    ("id limit output_limit request_concurrency unhealthy_requests_limit job_status_final_update_retry_limit", Integer),
    ("strict_check_interval proxy_exec debug_trace_disabled safe_directory_checkout clean_git_config", Flag),
    ("use_slot_cgroups", Flag),
    ("unhealthy_interval prepare_timeout get_sources_timeout", Duration),
    ("token_obtained_at token_expires_at", Any),
    ("environment", TEXTS),
    ("feature_flags", Map(&Flag)),
    ("labels", Map(&Label)),
    ("custom_build_dir", Fields(&[("enabled", Flag)])),
    ("artifact", Fields(&[("upload_timeout response_header_timeout", Duration)])),
    ("cache", Fields(CACHE)),
    ("kubernetes", KUBERNETES),
    ("experimental referees monitoring instance ssh docker parallels virtualbox machine custom autoscaler", Map(&Any)),
]);

pub(super) const CACHE: FieldTypes = &[
    ("Type", Choice("s3 s3v2 gcs gcsv2 azure")),
    ("Path", Text),
    ("Shared", Flag),
    ("MaxUploadedArchiveSize", Integer),
    (
        "s3",
        Fields(&[
            ("ServerAddress AccessKey SecretKey SessionToken BucketName BucketLocation RoleARN UploadRoleARN", Text),
            ("ServerSideEncryption ServerSideEncryptionKeyID", Text),
            ("AuthenticationType", Choice("access-key iam")),
            ("Insecure DualStack PathStyle Accelerate DisableAssumeRoleCredentialsCaching", Flag),
            ("AssumeRoleMaxConcurrency", Integer),
        ]),
    ),
    ("gcs", Fields(&[("AccessID PrivateKey CredentialsFile BucketName UniverseDomain", Text)])),
    ("azure", Fields(&[("AccountName AccountKey ContainerName StorageDomain", Text)])),
];

const PULL_POLICY: Type = Choice("always never if-not-present");

/// It also has the keys that [`is_resource`] accepts.
const KUBERNETES: Type = Fields(&[
    ("host context cert_file key_file ca_file bearer_token image namespace runtime_class_name dns_policy", Text),
    ("helper_image helper_image_flavor scheduler_name service_account priority_class_name", Text),
    ("logs_base_dir scripts_base_dir namespace_overwrite_allowed service_account_overwrite_allowed", Text),
    ("node_selector_overwrite_allowed node_tolerations_overwrite_allowed", Text),
    ("pod_labels_overwrite_allowed pod_annotations_overwrite_allowed", Text),
    ("bearer_token_overwrite_allowed namespace_per_job privileged allow_privilege_escalation", Flag),
    ("use_service_account_image_pull_secrets helper_image_autoset_arch_and_os automount_service_account_token", Flag),
    ("print_pod_warning_events pod_disruption_budget", Flag),
    ("pod_termination_grace_period_seconds cleanup_grace_period_seconds poll_interval poll_timeout", Integer),
    ("resource_availability_check_max_attempts retry_limit retry_backoff_max", Integer),
    ("cleanup_resources_timeout", Duration),
    ("retry_limits", Map(&Integer)),
    ("node_selector node_tolerations pod_labels pod_annotations", TEXT_MAP),
    ("allowed_images allowed_services allowed_users allowed_groups image_pull_secrets cap_add cap_drop", TEXTS),
    ("allowed_pull_policies", List(&PULL_POLICY)),
    ("pull_policy", OneOrMore(&PULL_POLICY)),
    ("host_aliases", List(&Fields(&[("ip", Text), ("hostnames", TEXTS)]))),
    ("services", List(&Fields(&[("name alias", Text), ("command entrypoint environment", TEXTS)]))),
    ("pod_spec", List(&Fields(&[("name patch_path patch", Text), ("patch_type", Choice("json merge strategic"))]))),
    ("dns_config", Fields(&[("nameservers searches", TEXTS), ("options", List(&NAME_AND_VALUE))])),
    ("container_lifecycle", Fields(&[("post_start pre_stop", HANDLER)])),
    ("pod_security_context", POD_SECURITY),
    ("init_permissions_container_security_context build_container_security_context", CONTAINER_SECURITY),
    ("helper_container_security_context service_container_security_context", CONTAINER_SECURITY),
    ("volumes", VOLUMES),
    ("affinity", AFFINITY),
    ("autoscaler", Map(&Any)),
]);

const NAME_AND_VALUE: Type = Fields(&[("name value", Text)]);
const HANDLER: Type = Fields(&[
    ("exec", Fields(&[("command", TEXTS)])),
    ("http_get", Fields(&[("host path scheme", Text), ("port", Integer), ("http_headers", List(&NAME_AND_VALUE))])),
    ("tcp_socket", Fields(&[("host", Text), ("port", Integer)])),
]);

const PROFILE: Type = Fields(&[("type", Choice("RuntimeDefault Localhost Unconfined")), ("localhost_profile", Text)]);
const POD_SECURITY: Type = Fields(&[
    ("fs_group run_as_group run_as_user", Integer),
    ("run_as_non_root", Flag),
    ("supplemental_groups", List(&Integer)),
    ("selinux_type", Text),
    ("seccomp_profile app_armor_profile", PROFILE),
]);
const CONTAINER_SECURITY: Type = Fields(&[
    ("run_as_group run_as_user", Integer),
    ("privileged run_as_non_root read_only_root_filesystem allow_privilege_escalation", Flag),
    ("capabilities", Fields(&[("add drop", TEXTS)])),
    ("selinux_type proc_mount", Text),
    ("seccomp_profile app_armor_profile", PROFILE),
]);

const MOUNT: (&str, Type) = ("name mount_path sub_path", Text);
const READ_ONLY: (&str, Type) = ("read_only", Flag);
const VOLUMES: Type = Fields(&[
    ("host_path", List(&Fields(&[MOUNT, READ_ONLY, ("host_path mount_propagation", Text)]))),
    ("pvc", List(&Fields(&[MOUNT, READ_ONLY, ("mount_propagation", Text)]))),
    ("config_map secret", List(&Fields(&[MOUNT, READ_ONLY, ("items", TEXT_MAP)]))),
    ("empty_dir", List(&Fields(&[MOUNT, ("medium mount_propagation", Text), ("size_limit", Quantity)]))),
    ("csi", List(&Fields(&[MOUNT, READ_ONLY, ("driver fs_type", Text), ("volume_attributes", TEXT_MAP)]))),
    ("nfs", List(&Fields(&[MOUNT, READ_ONLY, ("server path", Text)]))),
]);

const REQUIRED: &str = "required_during_scheduling_ignored_during_execution";
const PREFERRED: &str = "preferred_during_scheduling_ignored_during_execution";
const REQUIREMENTS: Type = List(&Fields(&[("key operator", Text), ("values", TEXTS)]));
const NODE_TERM: Type = Fields(&[("match_expressions match_fields", REQUIREMENTS)]);
const POD_TERM: Type = Fields(&[
    ("label_selector namespace_selector", Fields(&[("match_labels", TEXT_MAP), ("match_expressions", REQUIREMENTS)])),
    ("namespaces match_label_keys mismatch_label_keys", TEXTS),
    ("topology_key", Text),
]);
const AFFINITY: Type = Fields(&[
    (
        "node_affinity",
        Fields(&[
            (REQUIRED, Fields(&[("node_selector_terms", List(&NODE_TERM))])),
            (PREFERRED, List(&Fields(&[("weight", Integer), ("preference", NODE_TERM)]))),
        ]),
    ),
    (
        "pod_affinity pod_anti_affinity",
        Fields(&[
            (REQUIRED, List(&POD_TERM)),
            (PREFERRED, List(&Fields(&[("weight", Integer), ("pod_affinity_term", POD_TERM)]))),
        ]),
    ),
]);

/// Each field's name, and its type.
pub(super) fn fields(types: FieldTypes) -> impl Iterator<Item = (&'static str, Type)> {
    types.iter().flat_map(|(names, type_)| names.split(' ').map(move |name| (name, *type_)))
}

/// Gives every known key of `file` the agent's own spelling. Returns the full names of the unknown keys.
pub(super) fn normalize(file: &mut Value) -> Result<Vec<String>> {
    let mut unknown = Vec::new();
    visit(file, FILE, "", &mut unknown).map(|()| unknown)
}

fn visit(value: &mut Value, type_: Type, path: &str, unknown: &mut Vec<String>) -> Result<()> {
    let child = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match (type_, value) {
        (Any, _) | (Text, Value::String(_)) | (Flag, Value::Boolean(_)) | (Integer | Duration, Value::Integer(_)) => {}
        (Duration, Value::String(text)) if is_duration(text) => {}
        (Quantity, Value::String(text)) if text.is_empty() || is_quantity(text) => {}
        (Label, Value::String(text)) if is_label(text, 1..=256) => {}
        (Choice(words), Value::String(text)) => match words.split(' ').find(|word| word.eq_ignore_ascii_case(text)) {
            Some(word) => *text = word.into(),
            None if text.is_empty() && !path.starts_with("log_") && !path.ends_with("executor") => {}
            None => bail!("{path} must be {}", type_.description()),
        },
        (List(item) | OneOrMore(item), Value::Array(items)) => {
            items.iter_mut().try_for_each(|it| visit(it, *item, path, unknown))?;
        }
        (OneOrMore(item), value) => visit(value, *item, path, unknown)?,
        (Map(item), Value::Table(table)) => {
            for (key, value) in table {
                let is_valid = !matches!(item, Label) || (is_label(key, 3..=65) && !key.starts_with(['.', '-']));
                ensure!(
                    is_valid,
                    "the key {} must have 3 to 65 letters, digits, dots, dashes or underscores",
                    child(key)
                );
                visit(value, *item, &child(key), unknown)?;
            }
        }
        (Fields(types), Value::Table(table)) => {
            let mut known = Table::new();
            for (key, mut value) in std::mem::take(table) {
                // Go folds a few letters from outside ASCII into it.
                ensure!(key.is_ascii(), "the key {:?} is not ASCII", child(&key));
                let lower = key.to_lowercase();
                let resource = || (path == "runners.kubernetes" && is_resource(&lower)).then_some((&*lower, Quantity));
                let field = fields(types).find(|(name, _)| name.eq_ignore_ascii_case(&key)).or_else(resource);
                match field {
                    Some((name, type_)) => visit(&mut value, type_, &child(name), unknown)?,
                    None => unknown.push(child(&key)),
                }
                let name = field.map_or(key.as_str(), |(name, _)| name);
                ensure!(
                    known.insert(name.into(), value).is_none(),
                    "{} is given twice, in different letter case",
                    child(name)
                );
            }
            *table = known;
        }
        (List(Fields(_)), _) => bail!("write [[{path}]] with double brackets"),
        _ => bail!("{path} must be {}", type_.description()),
    }
    Ok(())
}

impl Type {
    fn description(self) -> String {
        match self {
            Text | Any => "text in quotes".into(),
            Flag => "true or false, with no quotes".into(),
            Integer => "a whole number, with no quotes".into(),
            Duration => r#"a duration in quotes, such as "1h30m""#.into(),
            Quantity => r#"a quantity in quotes, such as "1", "500m" or "2Gi""#.into(),
            Label => "1 to 256 letters, digits, dots, dashes or underscores, in quotes".into(),
            Choice(words) => format!("one of {}", words.replace(' ', ", ")),
            List(_) | OneOrMore(_) => "a list in square brackets".into(),
            Map(_) | Fields(_) => "a table".into(),
        }
    }
}

/// Whether `key` is such as `cpu_limit` or `helper_memory_request_overwrite_max_allowed`.
fn is_resource(key: &str) -> bool {
    let key = key.strip_suffix("_overwrite_max_allowed").unwrap_or(key);
    let resource = key.strip_suffix("_limit").or(key.strip_suffix("_request")).unwrap_or_default();
    let resource = ["service_", "helper_", "pod_"].iter().find_map(|it| resource.strip_prefix(it)).unwrap_or(resource);
    ["cpu", "memory", "ephemeral_storage"].contains(&resource)
}

fn is_quantity(text: &str) -> bool {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let is_unit = " n u m k M G T P E Ki Mi Gi Ti Pi Ei".split(' ').any(|unit| unit == &text[number.len()..]);
    is_unit && number.parse::<f64>().is_ok_and(f64::is_finite)
}

/// As Go's `time.ParseDuration` has it.
fn is_duration(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit() || c == '.';
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let mut units = text.split(is_digit).filter(|unit| !unit.is_empty());
    let are_known = units.all(|unit| ["ns", "us", "µs", "μs", "ms", "s", "m", "h"].contains(&unit));
    text == "0" || (text.starts_with(is_digit) && !text.ends_with(is_digit) && are_known)
}

fn is_label(text: &str, lengths: std::ops::RangeInclusive<usize>) -> bool {
    lengths.contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}
