//! The shape of a balanced search tree (AVL), without its keys. It is not generic, so a program
//! has its code once, however many kinds of [`Map`](super::Map) it uses.

use crate::util::prelude::*;

/// The index of no node.
pub(super) const NONE: usize = u32::MAX as usize;

/// Which child of a node. Smaller keys are on the left.
#[derive(Clone, Copy, Debug)]
pub(super) enum Side {
    Left,
    Right,
}

impl Side {
    fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Node {
    parent: u32,
    children: [u32; 2],
    height: u8,
}

/// Its nodes are numbered from zero with no gaps, so their owner keeps their keys in a `Vec`.
#[derive(Debug)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    root: usize,
}

impl Tree {
    pub(super) const fn new() -> Self {
        Self { nodes: Vec::new(), root: NONE }
    }

    pub(super) fn root(&self) -> usize {
        self.root
    }

    #[inline]
    pub(super) fn child(&self, node: usize, side: Side) -> usize {
        self.nodes.get(node).map_or(NONE, |node| node.children[side as usize] as usize)
    }

    /// The first or the last node at or below `node`.
    pub(super) fn outermost(&self, mut node: usize, side: Side) -> usize {
        while self.child(node, side) != NONE {
            node = self.child(node, side);
        }
        node
    }

    /// The node that follows `node` in order.
    pub(super) fn next(&self, mut node: usize) -> usize {
        let right = self.child(node, Side::Right);
        if right != NONE {
            return self.outermost(right, Side::Left);
        }
        while self.child(self.parent(node), Side::Right) == node {
            node = self.parent(node);
        }
        self.parent(node)
    }

    /// Adds a node with the next number, on a side of `parent` that is free.
    pub(super) fn push(&mut self, parent: usize, side: Side) {
        let node = self.nodes.len();
        self.nodes.push(Node { parent: NONE as u32, children: [NONE as u32; 2], height: 1 });
        self.link(parent, side, node);
        self.rebalance(parent);
    }

    /// Takes a node out. The last one gets its number, as in [`Vec::swap_remove`].
    pub(super) fn swap_remove(&mut self, node: usize) {
        self.unlink(node);
        let last = self.nodes.len() - 1;
        if node != last {
            self.nodes[node] = self.nodes[last];
            self.replace(last, node);
            for side in [Side::Left, Side::Right] {
                self.link(node, side, self.child(node, side));
            }
        }
        self.nodes.pop();
    }

    pub(super) fn shrink_to(&mut self, capacity: usize) {
        self.nodes.shrink_to(capacity);
    }

    fn unlink(&mut self, node: usize) {
        let (left, right) = (self.child(node, Side::Left), self.child(node, Side::Right));
        if left == NONE || right == NONE {
            self.replace(node, if left == NONE { right } else { left });
            return self.rebalance(self.parent(node));
        }
        // The next in order has no left child, so it can leave its own place and take this one.
        let heir = self.outermost(right, Side::Left);
        let mut lowest_changed = heir;
        if heir != right {
            lowest_changed = self.parent(heir);
            self.replace(heir, self.child(heir, Side::Right));
            self.link(heir, Side::Right, right);
        }
        self.replace(node, heir);
        self.link(heir, Side::Left, left);
        self.nodes[heir].height = self.height(node);
        self.rebalance(lowest_changed);
    }

    /// Goes up from `node`, until no two siblings differ in height by more than one.
    fn rebalance(&mut self, mut node: usize) {
        while node != NONE {
            let before = self.height(node);
            self.measure(node);
            for side in [Side::Left, Side::Right] {
                if self.lean(node, side) > 1 {
                    let child = self.child(node, side);
                    if self.lean(child, side) < 0 {
                        self.lift(child, side.other());
                    }
                    node = self.lift(node, side);
                }
            }
            if self.height(node) == before {
                return;
            }
            node = self.parent(node);
        }
    }

    /// A rotation: puts a child of `node` in its place, and returns that child.
    fn lift(&mut self, node: usize, side: Side) -> usize {
        let child = self.child(node, side);
        self.replace(node, child);
        self.link(node, side, self.child(child, side.other()));
        self.link(child, side.other(), node);
        self.measure(node);
        self.measure(child);
        child
    }

    /// Hangs `new` where `old` hangs.
    fn replace(&mut self, old: usize, new: usize) {
        let parent = self.parent(old);
        let side = if self.child(parent, Side::Left) == old { Side::Left } else { Side::Right };
        self.link(parent, side, new);
    }

    /// Either may be [`NONE`]. A child of no parent is the root.
    fn link(&mut self, parent: usize, side: Side, child: usize) {
        match self.nodes.get_mut(parent) {
            Some(parent) => parent.children[side as usize] = child as u32,
            None => self.root = child,
        }
        if let Some(child) = self.nodes.get_mut(child) {
            child.parent = parent as u32;
        }
    }

    fn measure(&mut self, node: usize) {
        let [left, right] = [Side::Left, Side::Right].map(|side| self.child(node, side));
        self.nodes[node].height = 1 + self.height(left).max(self.height(right));
    }

    /// How much taller a node is on this side than on the other.
    fn lean(&self, node: usize, side: Side) -> i16 {
        let height = |side| i16::from(self.height(self.child(node, side)));
        height(side) - height(side.other())
    }

    fn height(&self, node: usize) -> u8 {
        self.nodes.get(node).map_or(0, |node| node.height)
    }

    fn parent(&self, node: usize) -> usize {
        self.nodes.get(node).map_or(NONE, |node| node.parent as usize)
    }

    /// Panics unless the links and heights are right, and the tree is balanced.
    #[cfg(test)]
    pub(super) fn check_invariants(&self) {
        assert_eq!(self.parent(self.root), NONE);
        for node in 0..self.nodes.len() {
            let children = [Side::Left, Side::Right].map(|side| self.child(node, side));
            assert!(children.iter().all(|&child| child == NONE || self.parent(child) == node));
            let [left, right] = children.map(|child| self.height(child));
            assert_eq!(self.height(node), 1 + left.max(right));
            assert!(left.abs_diff(right) <= 1, "node {node} is out of balance");
        }
    }
}
