# Everything in this repository. Targets that only it may use are visible to this group.
package_group(
    name = "internal",
    packages = ["//..."],
)
