headrace: 1
name: Copy the samples to the inbox
steps:
  samples: {type: list_files, path: ./samples/}
  deliver: {type: copy_files, to: ./out/inbox/, if_exists: rename}
hops:
  - samples -> deliver
