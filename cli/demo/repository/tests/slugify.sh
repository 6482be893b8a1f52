check slugify "Hello, World" hello-world
