//! A persistent map from CTAs to CTA clocks.
//!
//! A join skips the subtrees that both sides share, and returns one of its inputs where it can, so
//! that sharing survives. That keeps a chain through 100,000 CTAs linear.

use std::sync::Arc;

use super::CtaClock;

const DIGIT_BITS: u32 = 3;
const FANOUT: usize = 1 << DIGIT_BITS;

type Link = Option<Arc<Node>>;

enum Node {
    Leaf(CtaClock),
    Branch([Link; FANOUT]),
}

#[derive(Clone, Default)]
pub struct Tree {
    root: Link,
    height: u32,
    /// The digits above the root, which all its CTAs have.
    prefix: u32,
}

fn address(link: &Link) -> Option<*const Node> {
    link.as_ref().map(Arc::as_ptr)
}

fn digit(cta: u32, level: u32) -> usize {
    (cta >> (level * DIGIT_BITS)) as usize % FANOUT
}

fn prefix_of(cta: u32, height: u32) -> u32 {
    cta.unbounded_shr(height * DIGIT_BITS)
}

fn join(a: &Link, b: &Link) -> Link {
    let (Some(left), Some(right)) = (a, b) else { return a.clone().or_else(|| b.clone()) };
    match (&**left, &**right) {
        _ if Arc::ptr_eq(left, right) => a.clone(),
        (Node::Leaf(left), Node::Leaf(right)) if right.covers(left) => b.clone(),
        (Node::Leaf(left), Node::Leaf(right)) if left.covers(right) => a.clone(),
        (Node::Leaf(left), Node::Leaf(right)) => Some(Arc::new(Node::Leaf(left.joined(right)))),
        (Node::Branch(left), Node::Branch(right)) => {
            // Most children are shared, and are cloned only if a new node needs them.
            let (mut joined, mut is_left, mut is_right) = (<[Link; FANOUT]>::default(), true, true);
            for (child, (left, right)) in joined.iter_mut().zip(left.iter().zip(right)) {
                if address(left) != address(right) {
                    *child = join(left, right);
                    is_left &= address(child) == address(left);
                    is_right &= address(child) == address(right);
                }
            }
            if is_left || is_right {
                return if is_right { b.clone() } else { a.clone() };
            }
            for (child, shared) in joined.iter_mut().zip(left).filter(|(child, _)| child.is_none())
            {
                child.clone_from(shared);
            }
            Some(Arc::new(Node::Branch(joined)))
        }
        _ => unreachable!("leaves lie at one depth"),
    }
}

fn insert(link: &Link, height: u32, cta: u32, cta_clock: &CtaClock) -> Link {
    let node = match link.as_deref() {
        Some(Node::Leaf(old)) => Node::Leaf(old.joined(cta_clock)),
        None if height == 0 => Node::Leaf(cta_clock.clone()),
        node => {
            let mut children = if let Some(Node::Branch(children)) = node {
                children.clone()
            } else {
                Default::default()
            };
            let child = &mut children[digit(cta, height - 1)];
            *child = insert(child, height - 1, cta, cta_clock);
            Node::Branch(children)
        }
    };
    Some(Arc::new(node))
}

impl Tree {
    pub fn is(&self, other: &Tree) -> bool {
        address(&self.root) == address(&other.root)
    }

    pub fn get(&self, cta: u32) -> Option<&CtaClock> {
        let (mut node, mut level) = (
            self.root.as_deref().filter(|_| prefix_of(cta, self.height) == self.prefix)?,
            self.height,
        );
        loop {
            match node {
                Node::Leaf(cta_clock) => return Some(cta_clock),
                Node::Branch(children) => {
                    level -= 1;
                    node = children[digit(cta, level)].as_deref()?;
                }
            }
        }
    }

    fn first_cta(&self) -> u32 {
        self.prefix.unbounded_shl(self.height * DIGIT_BITS)
    }

    /// The same map, with a root that is at least this high and has room for a CTA.
    fn reaching(&self, cta: u32, height: u32) -> Tree {
        let mut tree = self.clone();
        if tree.root.is_none() {
            return Tree { root: None, height, prefix: prefix_of(cta, height) };
        }
        while tree.height < height || prefix_of(cta, tree.height) != tree.prefix {
            let mut children: [Link; FANOUT] = Default::default();
            children[tree.prefix as usize % FANOUT] = tree.root;
            tree = Tree {
                root: Some(Arc::new(Node::Branch(children))),
                height: tree.height + 1,
                prefix: tree.prefix >> DIGIT_BITS,
            };
        }
        tree
    }

    pub fn join(&self, other: &Tree) -> Tree {
        if self.root.is_none() || other.root.is_none() {
            return if other.root.is_none() { self.clone() } else { other.clone() };
        } else if (self.height, self.prefix) == (other.height, other.prefix) {
            return Tree { root: join(&self.root, &other.root), ..*self };
        }
        let own = self.reaching(other.first_cta(), other.height);
        Tree { root: join(&own.root, &other.reaching(own.first_cta(), own.height).root), ..own }
    }

    pub fn with(&self, cta: u32, cta_clock: &CtaClock) -> Tree {
        if cta_clock.is_empty() || self.get(cta).is_some_and(|known| known.covers(cta_clock)) {
            return self.clone();
        }
        let tree = self.reaching(cta, 0);
        Tree { root: insert(&tree.root, tree.height, cta, cta_clock), ..tree }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_join_keeps_the_later_cut_of_each_cta_whatever_the_heights() {
        let low = Tree::default().with(0, &CtaClock::up_to(7)).with(5, &CtaClock::up_to(1));
        let high = Tree::default().with(5, &CtaClock::up_to(3)).with(90_000, &CtaClock::up_to(2));
        let both = low.join(&high);
        assert_eq!(
            [0, 5, 6, 90_000].map(|cta| both.get(cta).map(|cta_clock| cta_clock.floor)),
            [Some(7), Some(3), None, Some(2)]
        );
        assert!(both.join(&high).is(&both));
    }
}
