# Over RecBole's defaults for S3Rec.
train_stage: both       # pre-train, then fine-tune; `pretrain` and `finetune` are RecBole's separate runs
pretrain_epochs: auto   # a tenth of `epochs`, and at least one
train_batch_size: 256   # pre-training scores every attribute value at every place of a batch
# Attributes come from `attribute_field`. Loading the .item file here would add its items to the catalogue.
load_col: {inter: [user_id, item_id, rating, timestamp]}
item_attribute: ~       # RecBole's name for `attribute_field`
