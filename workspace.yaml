load_from:
  - python_module:
      module_name: aq_pipeline.definitions
      attribute: defs
