//! Scopes, objects and containers.

use std::rc::Rc;

use super::value::{Kind, Object, ObjectId, Role, Slot, Value};
use crate::source::trace::Tracer;

/// A container remembers this many items.
pub const MAX_ITEMS: usize = 128;

impl Tracer<'_> {
    pub fn create(&mut self, role: Role) -> ObjectId {
        let born = self.tick();
        self.objects.push(Object { role, born, ..Object::default() });
        self.objects.len() - 1
    }

    pub fn new_scope(&mut self, outer: Option<ObjectId>) -> ObjectId {
        let scope = self.create(Role::Scope);
        self.objects[scope].outer = outer;
        scope
    }

    /// A container with `items`. If it `is_open`, they are only a sample of what it holds.
    pub fn container(&mut self, role: Role, mut items: Vec<Value>, is_open: bool) -> Value {
        let object = self.create(role);
        self.objects[object].is_open = is_open || items.len() > MAX_ITEMS;
        items.truncate(MAX_ITEMS);
        items.shrink_to_fit();
        self.spend(items.len());
        self.objects[object].items = items;
        Kind::Object(object).into()
    }

    pub fn tuple(&mut self, items: Vec<Value>) -> Value {
        self.container(Role::Tuple, items, false)
    }

    /// A list of unknown length whose items are like `item`.
    pub fn open_list(&mut self, item: Value) -> Value {
        self.container(Role::List, vec![item], true)
    }

    pub fn role(&self, value: &Value) -> Option<&Role> {
        self.object_of(value).map(|object| &object.role)
    }

    pub fn object_of(&self, value: &Value) -> Option<&Object> {
        self.known_object(value).map(|object| &self.objects[object])
    }

    pub fn known_object(&self, value: &Value) -> Option<ObjectId> {
        match value.kind {
            Kind::Object(object) => Some(object),
            Kind::Unknown | Kind::Import => self.stand_ins.get(&(value.label.clone()?, value.born)).copied(),
            _ => None,
        }
    }

    /// The object that a value is, or one that stands for it from now on.
    pub fn object_for(&mut self, value: &Value) -> Option<ObjectId> {
        if let Some(object) = self.known_object(value) {
            return Some(object);
        }
        let label = value.label.clone().filter(|_| matches!(value.kind, Kind::Unknown | Kind::Import))?;
        let object = self.create(Role::Plain);
        self.objects[object].born = value.born;
        self.objects[object].is_open = true;
        self.stand_ins.insert((label, value.born), object);
        Some(object)
    }

    /// The items of a list or tuple, if all are known.
    pub fn items(&self, value: &Value) -> Option<&[Value]> {
        let object = &self.objects[value.object()?];
        let is_sequence = matches!(object.role, Role::List | Role::Tuple) || object.role.is_indexed();
        (is_sequence && !object.is_open).then_some(&object.items)
    }

    pub fn numbers(&self, value: &Value) -> Option<Vec<f64>> {
        match value.number() {
            Some(number) => Some(vec![number]),
            None => self.items(value)?.iter().map(Value::number).collect(),
        }
    }

    pub fn field(&self, object: ObjectId, name: &str) -> Option<&Value> {
        self.objects[object].fields.get(name).map(|slot| &slot.value)
    }

    pub fn store(&mut self, object: ObjectId, name: Rc<str>, slot: Slot) {
        self.spend(2);
        let old = self.objects[object].fields.insert(name.clone(), slot);
        self.journal.push((object, name, old));
    }

    pub fn set(&mut self, object: ObjectId, name: &str, value: Value) {
        self.store(object, name.into(), Slot { value, write: None });
    }

    pub fn lookup(&self, name: &str) -> Value {
        let mut scopes = std::iter::successors(Some(self.frame.scope), |scope| self.objects[*scope].outer);
        let defined_elsewhere = || {
            let given = self.modules.iter().zip(self.parsed).take_while(|(_, it)| !it.listing.is_imported);
            let mut values = given.filter_map(|(scope, _)| self.field((*scope)?, name));
            values.find(|value| matches!(value.kind, Kind::Function(..) | Kind::Class(_)))
        };
        let bound = scopes.find_map(|scope| self.field(scope, name)).or_else(defined_elsewhere);
        bound.cloned().unwrap_or_else(|| self.on_name(Value::named(name, 0), name))
    }

    /// `value` itself or, for a container, everything in it.
    pub fn leaves(&self, value: &Value) -> Vec<Value> {
        let (mut leaves, mut pending, mut opened) = (Vec::new(), vec![value], 0);
        while let Some(value) = pending.pop() {
            match self.object_of(value) {
                Some(object) if object.role.is_container() => {
                    opened += 1;
                    if opened + leaves.len() + pending.len() < MAX_ITEMS {
                        pending.extend(object.fields.values().map(|slot| &slot.value).take(MAX_ITEMS));
                        pending.extend(object.items.iter().take(MAX_ITEMS).rev());
                    }
                }
                _ => leaves.push(value.clone()),
            }
        }
        leaves
    }

    /// One value for two that may each be the real one. Where they differ, the first is the likelier.
    pub fn join(&mut self, first: Value, second: Value) -> Value {
        if let (Some(left), Some(right)) = (self.items(&first), self.items(&second))
            && self.role(&first) == Some(&Role::Tuple)
            && left.len() == right.len()
            && first.kind != second.kind
            && self.fuel > 0
        {
            let pairs: Vec<(Value, Value)> = left.iter().cloned().zip(right.iter().cloned()).collect();
            let items =
                pairs.into_iter().map(|(left, right)| self.nested(|this| this.join(left, right))).collect();
            return self.tuple(items);
        }
        let differs = first.kind != second.kind;
        let mut joined =
            if first.kind == Kind::None { self.either(second, first) } else { self.either(first, second) };
        joined.traits.is_default |= differs;
        joined
    }
}
