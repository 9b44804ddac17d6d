//! `noalias` parameters and scoped alias metadata, as promises (N1, N5).

use std::sync::Arc;

use hashbrown::HashMap;
use warpsift_ir::{AliasScopes, Op, Operand, Operands, RestrictScope, RestrictScopeId};

use super::Lowering;
use super::function::parameter_name;
use crate::llvm::syntax::{Metadata, Node, attached};
use crate::names;

/// Nodes are known by where they are written.
#[derive(Default)]
pub struct Scopes {
    restrict_scopes: HashMap<usize, RestrictScopeId>,
    lists: HashMap<[Option<usize>; 2], Arc<AliasScopes>>,
}

impl<'a> Lowering<'a, '_> {
    pub(super) fn begin_restrict(
        &mut self,
        index: usize,
        name: &str,
        pointer: Operands,
    ) -> Operands {
        // No node is written where a parameter is, so the domain is its own.
        let restrict_scope =
            self.add_restrict_scope(parameter_name(index, name), self.builder.origin.start);
        let outputs = self.builder.new_regs(pointer.len());
        self.builder.emit(Op::BeginRestrict { restrict_scope, pointer, outputs: outputs.clone() });
        self.restrict_scopes.push(restrict_scope);
        outputs.into_iter().map(Operand::from).collect()
    }

    pub(super) fn alias_scopes(
        &mut self,
        attachments: &'a [(&'a str, Metadata<'a>)],
    ) -> Option<Arc<AliasScopes>> {
        let nodes = &self.linker.module.nodes;
        let lists = ["alias.scope", "noalias"].map(|kind| nodes.get(attached(attachments, kind)?));
        let key = lists.map(|list| Some(list?.start));
        if key != [None; 2] && !self.linker.scopes.lists.contains_key(&key) {
            let [within, apart_from] =
                lists.map(|list| list.map_or(Vec::new(), |list| self.scopes_in(list)));
            self.linker.scopes.lists.insert(key, Arc::new(AliasScopes { within, apart_from }));
        }
        self.linker.scopes.lists.get(&key).cloned()
    }

    /// `llvm.experimental.noalias.scope.decl`.
    pub fn declare_scopes(&mut self, list: &'a Metadata<'a>) {
        let list = self.linker.module.nodes.get(list);
        for restrict_scope in list.map_or(Vec::new(), |list| self.scopes_in(list)) {
            self.builder.emit(Op::DeclareScope(restrict_scope));
        }
    }

    fn scopes_in(&mut self, list: &'a Node<'a>) -> Vec<RestrictScopeId> {
        let nodes = &self.linker.module.nodes;
        list.items().filter_map(|scope| nodes.get(scope)).map(|scope| self.scope(scope)).collect()
    }

    /// A scope is its own identity, its domain, and perhaps a name: `function: argument 2`.
    fn scope(&mut self, scope: &'a Node<'a>) -> RestrictScopeId {
        if let Some(&restrict_scope) = self.linker.scopes.restrict_scopes.get(&scope.start) {
            return restrict_scope;
        }
        let domain = scope.items().nth(1).and_then(|domain| self.linker.module.nodes.get(domain));
        let written =
            scope.items().filter_map(Metadata::text).last().unwrap_or("an alias scope".to_owned());
        let name = match written.split_once(": ") {
            Some((_, parameter)) if parameter.starts_with('%') => parameter[1..].to_owned(),
            Some((function, parameter)) => {
                format!("{parameter} of {}", names::of_function(function))
            }
            None => written,
        };
        let restrict_scope = self.add_restrict_scope(name, domain.unwrap_or(scope).start as u32);
        self.linker.scopes.restrict_scopes.insert(scope.start, restrict_scope);
        restrict_scope
    }

    fn add_restrict_scope(&mut self, name: String, domain: u32) -> RestrictScopeId {
        let restrict_scopes = &mut self.linker.program.restrict_scopes;
        restrict_scopes.push(RestrictScope { name, origin: self.builder.origin, domain });
        RestrictScopeId(restrict_scopes.len() as u32 - 1)
    }
}
