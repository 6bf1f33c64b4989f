//! Privileges for a list of roles.
//!
//! PostgreSQL does not record why a role has a privilege, so revoking one could take away what someone else gave. Each
//! grant is therefore a role of its own, which has the privileges and which the listed roles are members of.

use std::collections::BTreeSet;

use anyhow::Result;
use longeron::{
    Area, Connector, Created, Diff, Discovered, ErrorClass, ManagedKind, Marker, Observed, Reference, Resource, Rule,
    Updated, async_trait,
};
use schemars::JsonSchema;
use serde::{
    Deserialize, Serialize,
    de::value::{Error, StrDeserializer},
};

use crate::{database::Database, role::Role, server::Server, sql};

const PREFIX: &str = "grant_";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Parameters {
    /// The roles that get the privileges.
    #[schemars(length(max = 256))]
    roles: Vec<String>,
    /// The database that `privileges` are on.
    database: Option<String>,
    /// What the roles may do in that database.
    privileges: Option<Vec<Privilege>>,
    /// A role whose privileges they get, such as `pg_read_all_data`. The config's role needs the admin option on it.
    member_of: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Privilege {
    Connect,
    Create,
    Temporary,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// The roles that have the privileges.
    roles: Vec<String>,
    /// The privileges on databases.
    privileges: Vec<DatabasePrivilege>,
    /// The roles whose privileges they have.
    member_of: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
struct DatabasePrivilege {
    /// The database.
    database: String,
    /// What may be done there.
    privilege: String,
}

pub struct Grant;

impl ManagedKind for Grant {
    type Parameters = Parameters;
    type State = State;

    const KIND: &str = "Grant";
    const PLURAL: &str = "grants";
    const DESCRIPTION: &str = "Gives roles privileges on a database, or those of another role.";
    const REFERENCES: &[Reference] = &[
        Reference::to::<Role>("roles").list().named("role").when_ready(),
        Reference::to::<Database>("database").when_ready(),
        Reference::to::<Role>("memberOf").when_ready(),
    ];
    const RULES: &[Rule] = &[
        Rule::ExactlyOneOf(&["database", "memberOf"]),
        Rule::Requires("database", "privileges"),
        Rule::Requires("privileges", "database"),
    ];
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    BTreeSet::from_iter(items).into_iter().collect()
}

impl State {
    fn wanted(parameters: &Parameters) -> Self {
        let privileges = parameters.database.iter().flat_map(|database| {
            let named = parameters.privileges.iter().flatten().map(|privilege| format!("{privilege:?}").to_uppercase());
            named.map(|privilege| DatabasePrivilege { database: database.clone(), privilege })
        });
        Self {
            roles: sorted(parameters.roles.clone()),
            privileges: sorted(privileges),
            member_of: sorted(parameters.member_of.clone()),
        }
    }

    /// What the role `name` has, or `None` if it does not exist.
    async fn read(server: &Server, name: &str) -> Result<Option<Self>> {
        // The server makes whoever creates a role a member of it, with the admin option.
        let query = "SELECT array(SELECT pg_get_userbyid(member)::text FROM pg_auth_members WHERE roleid = r.oid AND NOT admin_option), \
                     array(SELECT pg_get_userbyid(roleid)::text FROM pg_auth_members WHERE member = r.oid), d.datname, d.privilege_type \
                     FROM pg_roles r LEFT JOIN (SELECT datname, (aclexplode(datacl)).* FROM pg_database) d ON d.grantee = r.oid \
                     WHERE rolname = $1";
        let rows = server.query(query, &[name]).await?;
        let Some(first) = rows.first() else { return Ok(None) };
        let mut privileges = Vec::new();
        for row in &rows {
            let found = row.try_get::<_, Option<_>>(2)?.zip(row.try_get(3)?);
            privileges.extend(found.map(|(database, privilege)| DatabasePrivilege { database, privilege }));
        }
        let [roles, member_of] = [0, 1].map(|column| first.try_get::<_, Vec<String>>(column).map(sorted));
        Ok(Some(Self { roles: roles?, privileges: sorted(privileges), member_of: member_of? }))
    }

    /// A statement on a database's privileges only warns, and does nothing, unless it comes from the owner.
    async fn join_owners(&self, server: &Server) -> Result<()> {
        for database in sorted(self.privileges.iter().map(|it| &it.database)) {
            server.join_owner_of(database).await?;
        }
        Ok(())
    }

    /// The statements that give the role `group` what this has and `other` lacks, or with `REVOKE` take that away.
    fn beyond(&self, other: &Self, verb: &str, group: &str) -> Result<Vec<String>> {
        let (to, mut all) = (if verb == "GRANT" { "TO" } else { "FROM" }, Vec::new());
        for role in self.roles.iter().filter(|it| !other.roles.contains(it)) {
            all.push(format!("{verb} {group} {to} {}", sql::name("spec.forProvider.roles", role)?));
        }
        for DatabasePrivilege { database, privilege } in
            self.privileges.iter().filter(|it| !other.privileges.contains(it))
        {
            all.push(format!(
                "{verb} {privilege} ON DATABASE {} {to} {group}",
                sql::name("spec.forProvider.database", database)?
            ));
        }
        for role in self.member_of.iter().filter(|it| !other.member_of.contains(it)) {
            all.push(format!("{verb} {} {to} {group}", sql::name("spec.forProvider.memberOf", role)?));
        }
        Ok(all)
    }
}

#[async_trait]
impl Connector for Grant {
    type Kind = Self;
    type Client = Server;

    fn external_name(&self, grant: &Resource<Self>) -> Option<String> {
        Some(format!("{PREFIX}{}", grant.uid))
    }

    /// A grant can name any role and any database.
    fn is_instance_wide(&self, _: &Parameters) -> bool {
        true
    }

    fn reads_may_lag(&self) -> bool {
        false
    }

    /// Lists the roles that grants have made. Privileges that were given in another way have no object's form.
    async fn discover(&self, server: &Server, _: &Area) -> Result<Vec<Discovered<Self>>> {
        let mut all = Vec::new();
        for row in server.query("SELECT rolname FROM pg_roles WHERE starts_with(rolname, $1)", &[PREFIX]).await? {
            let name: &str = row.try_get(0)?;
            let Some(State { roles, privileges, mut member_of }) = State::read(server, name).await? else { continue };
            let database = privileges.first().map(|it| it.database.clone());
            let named =
                privileges.iter().map(|it| Privilege::deserialize(StrDeserializer::<Error>::new(&it.privilege)));
            let privileges = database.is_some().then(|| named.collect::<Result<_, _>>()).transpose()?;
            let parameters = Parameters { roles, database, privileges, member_of: member_of.pop() };
            all.push(Discovered::new(name, name, parameters));
        }
        Ok(all)
    }

    async fn observe(&self, server: &Server, grant: &Resource<Self>) -> Result<Option<Observed<Self>>> {
        sql::external_name(&grant.external_name)?;
        let Some(state) = State::read(server, &grant.external_name).await? else { return Ok(None) };
        let wanted = State::wanted(&grant.parameters);
        let diff = Diff::new()
            .compare("roles", Some(&wanted.roles), &state.roles)
            .compare("privileges", Some(&wanted.privileges), &state.privileges)
            .compare("memberOf", Some(&wanted.member_of), &state.member_of);
        let mut observed = Observed::new(state).with_diff(diff);
        if !grant.external_name.starts_with(PREFIX) {
            observed.misplaced = Some(format!("that role is not a grant's, whose name begins with {PREFIX}"));
        }
        Ok(Some(observed))
    }

    async fn create(&self, server: &Server, grant: &Resource<Self>, _: &Marker) -> Result<Created<Self>> {
        let group = sql::external_name(&grant.external_name)?;
        let wanted = State::wanted(&grant.parameters);
        let grants = wanted.beyond(&State::default(), "GRANT", &group)?;
        wanted.join_owners(server).await.map_err(|error| ErrorClass::Rejected.wrap(error))?;
        server.execute(&[vec![format!("CREATE ROLE {group} NOLOGIN")], grants].concat()).await?;
        Ok(Created::new(&grant.external_name))
    }

    async fn update(&self, server: &Server, grant: &Resource<Self>, _: &Diff) -> Result<Updated<Self>> {
        let (group, wanted, none) =
            (sql::external_name(&grant.external_name)?, State::wanted(&grant.parameters), State::default());
        let actual = grant.state.as_ref().unwrap_or(&none);
        let statements = [actual.beyond(&wanted, "REVOKE", &group)?, wanted.beyond(actual, "GRANT", &group)?];
        actual.join_owners(server).await?;
        wanted.join_owners(server).await?;
        server.execute(&statements.concat()).await?;
        Ok(Updated::default())
    }

    /// Memberships go with the role, but privileges would keep it from being dropped.
    async fn delete(&self, server: &Server, grant: &Resource<Self>) -> Result<()> {
        let group = sql::external_name(&grant.external_name)?;
        let Some(State { privileges, .. }) = State::read(server, &grant.external_name).await? else { return Ok(()) };
        let held = State { privileges, ..State::default() };
        let revokes = held.beyond(&State::default(), "REVOKE", &group)?;
        held.join_owners(server).await?;
        server.execute(&[revokes, vec![format!("DROP ROLE {group}")]].concat()).await
    }
}
