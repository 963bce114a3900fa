"""The objects of Dynamic Resource Allocation, for a driver of NICs."""

API = "/apis/resource.k8s.io/v1"
DRIVER = "nic.example.com"
EXTENDED = "example.com/nic"
# It is alpha in Kubernetes 1.34.
FEATURES = "DRAExtendedResource=true"


def resource(kind, name, spec):
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def selectors(expression):
    return [{"cel": {"expression": expression}}]


def device_class():
    spec = {"selectors": selectors(f'device.driver == "{DRIVER}"'), "extendedResourceName": EXTENDED}
    return resource("DeviceClass", "nic", spec)


def resource_slice(host, driver=DRIVER, **devices):
    """Each device is given by its attributes."""

    def typed(attributes):
        return {name: {"int" if isinstance(value, int) else "string": value} for name, value in attributes.items()}

    pool = {"name": host, "generation": 1, "resourceSliceCount": 1}
    listed = [{"name": name, "attributes": typed(attributes)} for name, attributes in devices.items()]
    return resource(
        "ResourceSlice", f"{host}-{driver}", {"driver": driver, "nodeName": host, "pool": pool, "devices": listed}
    )


def at(address):
    return {"resource.kubernetes.io/pciBusID": address}


def devices(count=1, where=None, matching=None):
    exactly = {"deviceClassName": "nic", "count": count} | ({"selectors": selectors(where)} if where else {})
    constraints = [{"matchAttribute": matching}] if matching else []
    return {"devices": {"requests": [{"name": "nic", "exactly": exactly}], "constraints": constraints}}


def claim(name, **request):
    return resource("ResourceClaim", name, devices(**request))


def template(name, **request):
    return resource("ResourceClaimTemplate", name, {"spec": devices(**request)})


def with_claim(pod, name, key="resourceClaimName"):
    pod["spec"]["resourceClaims"] = [{"name": "own", key: name}]
    pod["spec"]["containers"][0]["resources"]["claims"] = [{"name": "own"}]
    return pod
