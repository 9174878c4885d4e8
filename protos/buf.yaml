version: v2
lint:
  use: [STANDARD, COMMENT_MESSAGE, COMMENT_RPC, COMMENT_SERVICE, COMMENT_ENUM]
breaking:
  use: [FILE]
  # The released protos set neither. Java's is what it was by default, and Go had no default.
  except: [FILE_SAME_GO_PACKAGE, FILE_SAME_JAVA_PACKAGE]
