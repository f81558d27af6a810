<testsuites>
  <testsuite name="pcrobust" failures="0" errors="0" tests="2">
    <testcase classname="pcrobust.quick" name="quick/shapes/pointnet/minimal/none" time="11.407">
      <system-out />
    </testcase>
    <testcase classname="pcrobust.quick" name="quick/shapes/pointnet/minimal(mode=add)/none" time="10.037">
      <system-out />
    </testcase>
  </testsuite>
</testsuites>
