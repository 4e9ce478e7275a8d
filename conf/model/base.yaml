# Every key of a model. The other files here start from this one.
name: ???           # a Hub id or a folder
revision: null      # null is the pinned commit of a packaged model, else main
device: auto        # or cpu, cuda, cuda:N, mps
dtype: auto         # bfloat16 where the device computes it natively, else float32; or float16
int8: false         # 8-bit matrix products on a CPU: less exact, and faster for a large model
window: null        # tokens read at once; null is the context, but at most 8192 of another writer's
batch_tokens: null  # the most tokens in a batch; null suits the device
system_prompt: null
template_options: {}  # for the chat template: +model.template_options.enable_thinking=false
