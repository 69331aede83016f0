//! Identity hash codes. One is a salted hash of the object's address, and is stored only once the object moves.

use jweft_model::{Object, Result};

use crate::heap::J9Heap;
use crate::linkage::DEFAULT_SALT;

impl J9Heap {
    /// See [`Heap::identity_hash`](jweft_model::Heap::identity_hash).
    pub fn hash(&self, object: Object) -> Result<Option<u32>> {
        let (image, layout) = (&self.image, self.image.layout.hashes.get()?);
        let header = self.narrow_word(object.address())?;
        if header & image.layout.objects.moved != 0 {
            let stored = image.u32(object.address() + self.hash_offset(object)?)?;
            return Ok(Some(stored as u32));
        }
        if header & layout.flags.hashed == 0 {
            return Ok(None);
        }
        let key = (object.address().0 / self.alignment).to_le_bytes();
        let hash = murmur3::murmur3_32(&mut &key[..], self.salt(object)?).ok();
        let positive = image.u32(image.vm + layout.vm.flags)? & layout.flags.positive;
        Ok(hash.map(|hash| if positive == 0 { hash } else { hash << 1 >> 1 }))
    }

    /// The nursery has a salt of its own, or each region has, since objects come and go there at the same addresses.
    fn salt(&self, object: Object) -> Result<u32> {
        let (image, layout) = (&self.image, self.image.layout.hashes.get()?);
        let (data, fields) = (image.pointer(image.vm + layout.vm.salts)?, &layout.salts);
        let salted = image.pointer(data + fields.start)?..image.pointer(data + fields.end)?;
        let policy = image.word(data + fields.policy)?;
        let index = if policy == layout.flags.unsalted || !salted.contains(&object.address()) {
            return Ok(DEFAULT_SALT ^ image.vm.0 as u32);
        } else if policy == layout.flags.by_region {
            (object.address() - salted.start) >> (image.word(data + fields.shift)? % 64)
        } else {
            0
        };
        Ok(image.u32(data + fields.table + index.wrapping_mul(4))? as u32)
    }
}
