load_from:
  - python_module:
      module_name: streetnet_platform.definitions
      location_name: streetnet
