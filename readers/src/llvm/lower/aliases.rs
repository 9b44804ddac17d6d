//! `noalias` parameters and scoped alias metadata, as promises (N1, N5).

use std::sync::Arc;

use hashbrown::HashMap;
use warpsift_ir::{AliasScopes, Op, Operand, Operands, Promise, PromiseId};

use super::Lowering;
use super::function::parameter_name;
use crate::llvm::syntax::{Metadata, Node, attached};
use crate::names;

/// Nodes are known by where they are written.
#[derive(Default)]
pub struct Scopes {
    promises: HashMap<usize, PromiseId>,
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
        let promise = self.add_promise(parameter_name(index, name), self.builder.origin.start);
        let outputs = self.builder.new_regs(pointer.len());
        self.builder.emit(Op::BeginRestrict { promise, pointer, outputs: outputs.clone() });
        self.promises.push(promise);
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
        for promise in list.map_or(Vec::new(), |list| self.scopes_in(list)) {
            self.builder.emit(Op::DeclareScope(promise));
        }
    }

    fn scopes_in(&mut self, list: &'a Node<'a>) -> Vec<PromiseId> {
        let nodes = &self.linker.module.nodes;
        list.items().filter_map(|scope| nodes.get(scope)).map(|scope| self.scope(scope)).collect()
    }

    /// A scope is its own identity, its domain, and perhaps a name: `function: argument 2`.
    fn scope(&mut self, scope: &'a Node<'a>) -> PromiseId {
        if let Some(&promise) = self.linker.scopes.promises.get(&scope.start) {
            return promise;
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
        let promise = self.add_promise(name, domain.unwrap_or(scope).start as u32);
        self.linker.scopes.promises.insert(scope.start, promise);
        promise
    }

    fn add_promise(&mut self, name: String, domain: u32) -> PromiseId {
        let promises = &mut self.linker.program.promises;
        promises.push(Promise { name, origin: self.builder.origin, domain });
        PromiseId(promises.len() as u32 - 1)
    }
}
