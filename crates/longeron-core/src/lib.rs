//! Crossplane's wire types and a pure planner for managed resources.
