//! A variant that is being built or changed.

use std::borrow::Cow;

use itertools::Itertools;
use parquet_variant::{
    ObjectFieldBuilder, Variant, VariantBuilder, VariantBuilderExt, VariantDecimal4, VariantDecimal8, VariantDecimal16,
};
use unskew_plan::{Result, fail};

use crate::conditions::VARIANT_DUPLICATE_KEY;

#[derive(Clone, Debug)]
pub enum Tree<'a> {
    /// Also an object or an array that has not been [opened](Tree::open).
    Whole(Variant<'a, 'a>),
    Text(String),
    Object(Vec<(Cow<'a, str>, Tree<'a>)>),
    Array(Vec<Tree<'a>>),
}

impl<'a> Tree<'a> {
    pub const NULL: Self = Tree::Whole(Variant::Null);

    /// In as few bytes as hold it.
    pub fn whole_number(number: i64) -> Self {
        let narrower = i8::try_from(number).map(Variant::Int8);
        let narrower = narrower.or(i16::try_from(number).map(Variant::Int16));
        let narrower = narrower.or(i32::try_from(number).map(Variant::Int32));
        Tree::Whole(narrower.unwrap_or(Variant::Int64(number)))
    }

    /// `None` if it has more than 38 digits, before or after the point.
    pub fn decimal(digits: i128, scale: u8) -> Option<Self> {
        let short = i32::try_from(digits).ok().and_then(|digits| VariantDecimal4::try_new(digits, scale).ok());
        let medium = i64::try_from(digits).ok().and_then(|digits| VariantDecimal8::try_new(digits, scale).ok());
        let long = VariantDecimal16::try_new(digits, scale).ok();
        short.map(Variant::from).or(medium.map(Variant::from)).or(long.map(Variant::from)).map(Tree::Whole)
    }

    /// Lets the members of an object, or the elements of an array, be changed.
    pub fn open(&mut self) -> &mut Self {
        match self {
            Tree::Whole(Variant::Object(object)) => {
                *self = Tree::Object(object.iter().map(|(key, value)| (key.into(), Tree::Whole(value))).collect());
            }
            Tree::Whole(Variant::List(list)) => *self = Tree::Array(list.iter().map(Tree::Whole).collect()),
            _ => {}
        }
        self
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Tree::Whole(Variant::Null))
    }

    /// The dictionary of keys, and the value.
    pub(super) fn encode(self) -> Result<(Vec<u8>, Vec<u8>)> {
        let mut builder = VariantBuilder::new();
        self.write(&mut builder)?;
        Ok(builder.finish())
    }

    #[recursive::recursive]
    fn write(self, builder: &mut impl VariantBuilderExt) -> Result<()> {
        match self {
            Tree::Whole(value) => builder.append_value(value),
            Tree::Text(text) => builder.append_value(text.as_str()),
            Tree::Array(elements) => {
                let mut list = builder.try_new_list()?;
                for element in elements {
                    element.write(&mut list)?;
                }
                list.finish();
            }
            Tree::Object(members) => {
                if let Some(key) = members.iter().map(|(key, _)| key).duplicates().next() {
                    return fail!(VARIANT_DUPLICATE_KEY, "a variant cannot have the key `{key}` twice");
                }
                let mut object = builder.try_new_object()?;
                for (key, value) in members {
                    value.write(&mut ObjectFieldBuilder::new(&key, &mut object))?;
                }
                object.finish();
            }
        }
        Ok(())
    }
}
